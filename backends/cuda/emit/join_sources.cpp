#include "backends/cuda/emit/join_sources.hpp"

#include "backends/cuda/kernel.hpp"

namespace pto::jit::cuda {
namespace {

std::string with_entry_renamed(const NamedSource& kernel) {
  return fmt::format("#define {} {}\n{}", kEntryName, kernel.symbol, kernel.source);
}

}  // namespace

std::string join_sources(std::span<const NamedSource> kernels) {
  if (kernels.size() == 1) return with_entry_renamed(kernels[0]);
  // Each has its own copy of the device code, which the constants and macros of its prelude shape.
  std::string joined;
  for (const NamedSource& kernel : kernels)
    joined +=
        fmt::format("namespace of_{} {{\n{}\n}}\n#undef {}\n#undef PTO_CLUSTER\n#undef PTO_TEAM\n",
                    kernel.symbol, with_entry_renamed(kernel), kEntryName);
  return joined;
}

}  // namespace pto::jit::cuda
