// Device names. This is the only file that knows which back ends exist.
#include <charconv>

#include "backends/cpu/cpu.hpp"
#include "backends/cuda/cuda.hpp"
#include "backends/ref/ref.hpp"
#include "backends/sim/sim.hpp"
#include "jit/explain/explainer.hpp"
#include "jit/export/target.hpp"

namespace pto::jit {

Backend& find_backend(std::string_view name) {
  if (name == "ref") return ref::backend();
  if (name == "sim") return sim::backend(sim::kDefaultMachine);
  if (name.starts_with("sim:")) return sim::backend(name.substr(4));
  if (name == "cpu") {
#if PTO_WITH_CPU
    return cpu::backend();
#else
    throw Error{"pto was built with PTO_WITH_CPU=OFF; install LLVM 19 or later and rebuild"};
#endif
  }
  if (name == "cuda" || name.starts_with("cuda:")) {
    int ordinal = 0;
    if (name != "cuda") {
      const auto [end, error] = std::from_chars(name.begin() + 5, name.end(), ordinal);
      if (error != std::errc{} || end != name.end() || ordinal < 0)
        throw Error{"a GPU is named cuda, cuda:0, cuda:1 and so on"};
    }
#if PTO_WITH_CUDA
    return cuda::backend(ordinal);
#else
    throw Error{"pto was built with PTO_WITH_CUDA=OFF; install the CUDA toolkit and rebuild"};
#endif
  }
  throw Error{"the devices are auto, cpu, cuda, cuda:N, sim, sim:MACHINE and ref"};
}

Explainer find_explainer(std::string_view name) {
#if PTO_WITH_CUDA
  if (name.starts_with("sm_")) return cuda::explainer(name);
#endif
  return explainer_of(find_backend(name));
}

ExportTarget find_export_target([[maybe_unused]] std::string_view name) {
#if PTO_WITH_CPU
  if (name == "cpu") return cpu::export_target();
#endif
#if PTO_WITH_CUDA
  if (name.starts_with("sm_")) return cuda::export_target(name);
#endif
  throw Error{"the targets are cpu, and GPUs such as sm_90, in a build that has those devices"};
}

}  // namespace pto::jit
