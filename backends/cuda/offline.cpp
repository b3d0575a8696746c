#include "backends/cuda/offline.hpp"

#include "backends/cuda/compile/nvrtc.hpp"
#include "backends/cuda/generate.hpp"

namespace pto::jit::cuda {

bool has_nvrtc() {
  try {
    return load_nvrtc() > 0;
  } catch (const Error&) {
    return false;
  }
}

std::string generate_offline(const Program& program, const KernelOptions& options,
                             int compute_capability) {
  return generate_kernel(program, limited_by_nvrtc(Target::of_chip(compute_capability)), options,
                         {})
      .source;
}

std::string compile_offline(const std::string& source, int compute_capability) {
  return compile_cubin(source, Target::of_chip(compute_capability));
}

std::string report_resources(const std::string& source, int compute_capability) {
  return assembler_report(source, Target::of_chip(compute_capability));
}

}  // namespace pto::jit::cuda
