#include "backends/ref/ref.hpp"

#include "backends/ref/interpreter.hpp"
#include "jit/ir/printer.hpp"
#include "jit/ir/rewriter.hpp"

namespace pto::jit::ref {
namespace {

class RefExecutable final : public Executable {
 public:
  explicit RefExecutable(const Program& program)
      : program_(Rewriter{program, Folding::Off}.run()) {}
  void launch(const std::int64_t* words, const Queue& /*queue*/) override {
    interpret(program_, words);
  }

 private:
  Program program_;
};

class RefBackend final : public Backend {
 public:
  [[nodiscard]] std::string name() const override { return "ref"; }
  [[nodiscard]] std::string description() const override { return "the reference interpreter"; }

  std::unique_ptr<Executable> compile(const Program& program,
                                      const KernelOptions& /*options*/) override {
    return std::make_unique<RefExecutable>(program);
  }

  GeneratedSource generate(const Program& program, const KernelOptions& /*options*/,
                           const Observer& /*observer*/) override {
    return {to_string(program), ".ir"};
  }
};

}  // namespace

Backend& backend() {
  static RefBackend instance;
  return instance;
}

}  // namespace pto::jit::ref
