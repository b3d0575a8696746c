#include "tests/support/offline_cuda.hpp"

#if PTO_WITH_CUDA
#include "backends/cuda/cuda.hpp"
#include "backends/ref/ref.hpp"
#endif

namespace pto::test {

#if PTO_WITH_CUDA
namespace {

class OfflineCuda final : public jit::Backend {
 public:
  [[nodiscard]] std::string name() const override { return "cuda-offline"; }
  [[nodiscard]] std::string description() const override { return "NVRTC without a GPU"; }
  [[nodiscard]] jit::Sensitivity sensitivity() const override { return jit::cuda::sensitivity(); }

  std::unique_ptr<jit::Executable> compile(const jit::Program& program,
                                           const KernelOptions& options) override {
    for (const int capability : {80, 90})
      if (jit::cuda::compile_offline(program, options, capability).cubin.empty())
        throw Error{"NVRTC gave no binary for sm_" + std::to_string(capability)};
    return jit::ref::backend().compile(program, options);
  }

  jit::GeneratedSource generate(const jit::Program& program, const KernelOptions& options,
                                const jit::Observer& /*observer*/) override {
    return {jit::cuda::compile_offline(program, options, 90).source, ".cu"};
  }
};

}  // namespace

jit::Backend* offline_cuda() {
  static OfflineCuda backend;
  return &backend;
}

bool has_nvrtc() { return jit::cuda::has_nvrtc(); }
#else
jit::Backend* offline_cuda() { return nullptr; }
bool has_nvrtc() { return false; }
#endif

}  // namespace pto::test
