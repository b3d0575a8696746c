#include "jit/runtime/launch/staged.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>

#include "jit/products/product_loops.hpp"
#include "jit/runtime/fork_guard.hpp"
#include "jit/runtime/launch/compilation.hpp"

namespace pto::jit {
namespace {

class StagedExecutable final : public Executable {
 public:
  StagedExecutable(Backend& backend, Stages stages, int given_words, const KernelOptions& options)
      : backend_(backend),
        stages_(std::move(stages)),
        given_words_(given_words),
        options_(options),
        compiled_(stages_.all.size()) {
    for (std::size_t stage = 0; stage < stages_.all.size(); ++stage)
      if (const std::optional<int> word = stages_.all[stage].concurrency_word)
        if (const std::optional<std::int64_t> known = compiled(stage).concurrency())
          stages_.fix_extent(*word, *known);
  }

  void launch(const std::int64_t* given, const Queue& queue) override {
    std::array<std::int64_t, kMaxWords> words;
    std::copy_n(given, given_words_, words.begin());
    const std::int64_t bytes = stages_.measure(words.data());
    const std::shared_ptr<void> memory = bytes > 0 ? temporary_memory(queue, bytes, {}) : nullptr;
    for (const Parameter& temporary : stages_.temporaries)
      words[temporary.word] += reinterpret_cast<std::int64_t>(memory.get());
    // A stage that cannot be compiled must refuse the launch before another has written.
    for_each_running(words.data(), [](Executable& /*stage*/) {});
    for_each_running(words.data(), [&](Executable& stage) { stage.launch(words.data(), queue); });
  }

  void prepare(const std::int64_t* given) override {
    std::array<std::int64_t, kMaxWords> words{};
    std::copy_n(given, given_words_, words.begin());
    stages_.measure(words.data());
    for_each_running(words.data(), [](Executable& /*stage*/) {});
  }

 private:
  struct Compiled {
    std::unique_ptr<Executable> executable;
    std::atomic<bool> is_ready = false;
  };

  template <class Visit>
  void for_each_running(const std::int64_t* words, const Visit& visit) {
    for (std::size_t stage = 0; stage < stages_.all.size(); ++stage)
      if (stages_.all[stage].runs(words)) visit(compiled(stage));
  }

  /// Most sizes need only some of the stages.
  Executable& compiled(std::size_t stage) {
    Compiled& entry = compiled_[stage];
    if (!entry.is_ready.load(std::memory_order_acquire)) {
      const ForkGuard no_fork;
      const std::scoped_lock lock{mutex_};
      const Program& program = stages_.all[stage].program;
      if (!entry.executable)
        run_compilation(program, [&] { entry.executable = backend_.compile(program, options_); });
      entry.is_ready.store(true, std::memory_order_release);
    }
    return *entry.executable;
  }

  Backend& backend_;
  Stages stages_;
  int given_words_;
  KernelOptions options_;
  std::mutex mutex_;
  std::vector<Compiled> compiled_;
};

}  // namespace

std::unique_ptr<Executable> compile_stages(Backend& backend, const Program& program,
                                           const KernelOptions& options) {
  std::optional<Stages> stages;
  std::unique_ptr<Executable> whole;
  run_compilation(program, [&] {
    const Striping striping = backend.striping();
    const std::optional<Program> looped =
        with_product_loops(program, striping.streams, striping.depths);
    stages = split_into_stages(looped ? *looped : program, striping);
    if (!stages) whole = backend.compile(looped ? *looped : program, options);
  });
  if (!stages) return whole;
  return std::make_unique<StagedExecutable>(backend, std::move(*stages),
                                            program.signature->word_count, options);
}

void for_each_stage(const Program& program, const Striping& striping, const std::int64_t* given,
                    const std::function<void(const Program&, std::string_view purpose)>& visit) {
  run_compilation(program, [&] {
    const std::optional<Program> looped =
        with_product_loops(program, striping.streams, striping.depths);
    const std::optional<Stages> stages = split_into_stages(looped ? *looped : program, striping);
    if (!stages) return visit(looped ? *looped : program, {});
    std::array<std::int64_t, kMaxWords> words{};
    std::copy_n(given, program.signature->word_count, words.begin());
    stages->measure(words.data());
    for (const Stage& stage : stages->all)
      if (stage.runs(words.data())) visit(stage.program, stage.purpose);
  });
}

}  // namespace pto::jit
