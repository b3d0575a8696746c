#include "tests/support/offline_cuda.hpp"

#include <deque>
#include <map>

#if PTO_WITH_CUDA
#include "backends/cuda/cuda.hpp"
#include "backends/cuda/offline.hpp"
#include "backends/cuda/target.hpp"
#include "backends/ref/ref.hpp"
#endif

namespace pto::test {

#if PTO_WITH_CUDA
namespace {

constexpr int kMultiprocessors = 132;

class OfflineCuda final : public jit::Backend {
 public:
  explicit OfflineCuda(Chips chips) : chips_(chips) {}

  [[nodiscard]] std::string name() const override { return "cuda-offline"; }
  [[nodiscard]] std::string description() const override { return "NVRTC without a GPU"; }
  [[nodiscard]] Device::Traits traits() const override {
    return jit::cuda::Target::of_chip(90).traits(kMultiprocessors);
  }
  [[nodiscard]] jit::Sensitivity sensitivity() const override { return jit::cuda::sensitivity(); }
  /// A kernel whose rows have been spread is already lowered, and `ref` could not run it.
  [[nodiscard]] jit::Striping striping() const override {
    jit::Striping striping = jit::cuda::kStriping;
    striping.spread_elements = jit::Striping{}.spread_elements;
    return striping;
  }

  std::unique_ptr<jit::Executable> compile(const jit::Program& program,
                                           const KernelOptions& options) override {
    std::map<int, std::string> sources;
    for (const int capability : {80, 90})
      sources[capability] = jit::cuda::generate_offline(program, options, capability);
    if (chips_ == Chips::Either)
      sources.erase(std::hash<std::string>{}(sources[90]) % 2 == 0 ? 80 : 90);
    for (const auto& [capability, source] : sources)
      if (jit::cuda::compile_offline(source, capability).empty())
        throw Error{"NVRTC gave no binary for sm_" + std::to_string(capability)};
    return jit::ref::backend().compile(program, options);
  }

  jit::GeneratedSource generate(const jit::Program& program, const KernelOptions& options,
                                const jit::Observer& /*observer*/) override {
    return {jit::cuda::generate_offline(program, options, 90), ".cu"};
  }

 private:
  Chips chips_;
};

class Assembler final : public jit::Backend {
 public:
  [[nodiscard]] std::string name() const override { return "cuda-assembler"; }
  [[nodiscard]] std::string description() const override { return name(); }
  [[nodiscard]] jit::Sensitivity sensitivity() const override { return jit::cuda::sensitivity(); }
  [[nodiscard]] Device::Traits traits() const override {
    return jit::cuda::Target::of_chip(capability).traits(kMultiprocessors);
  }
  [[nodiscard]] jit::Striping striping() const override {
    return jit::cuda::striping_for(capability);
  }
  [[nodiscard]] bool uses_host_memory() const override { return false; }

  std::unique_ptr<jit::Executable> compile(const jit::Program& program,
                                           const KernelOptions& options) override {
    struct Idle final : jit::Executable {
      void launch(const std::int64_t* /*words*/, const Queue& /*queue*/) override {}
    };
    const std::string source = jit::cuda::generate_offline(program, options, capability);
    report += assembles ? program.signature->kernel + ":\n" +
                              jit::cuda::report_resources(source, capability)
                        : source;
    return std::make_unique<Idle>();
  }

  jit::GeneratedSource generate(const jit::Program& /*program*/, const KernelOptions& /*options*/,
                                const jit::Observer& /*observer*/) override {
    return {};
  }

  int capability = 0;
  bool assembles = false;
  std::string report;
};

std::string run_offline(int compute_capability, bool assembles,
                        const std::function<void(const Device&)>& launch) {
  // Kernels remember their back ends by address, so none is ever reused.
  static std::deque<Assembler> assemblers;
  Assembler& assembler = assemblers.emplace_back();
  assembler.capability = compute_capability;
  assembler.assembles = assembles;
  launch(Device{assembler});
  return assembler.report;
}

}  // namespace

std::string assembler_report(int compute_capability,
                             const std::function<void(const Device&)>& launch) {
  return run_offline(compute_capability, true, launch);
}

std::string generated_for(int compute_capability,
                          const std::function<void(const Device&)>& launch) {
  return run_offline(compute_capability, false, launch);
}

jit::Backend* offline_cuda(Chips chips) {
  static OfflineCuda either{Chips::Either};
  static OfflineCuda both{Chips::Both};
  return chips == Chips::Both ? &both : &either;
}

bool has_nvrtc() { return jit::cuda::has_nvrtc(); }
#else
jit::Backend* offline_cuda(Chips /*chips*/) { return nullptr; }
bool has_nvrtc() { return false; }
std::string assembler_report(int /*compute_capability*/,
                             const std::function<void(const Device&)>& /*launch*/) {
  return {};
}
std::string generated_for(int /*compute_capability*/,
                          const std::function<void(const Device&)>& /*launch*/) {
  return {};
}
#endif

}  // namespace pto::test
