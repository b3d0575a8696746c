#pragma once

#include <span>
#include <string>

namespace pto::jit::cuda {

struct NamedSource {
  std::string symbol;  ///< What its entry is to be called.
  std::string source;
};

/// One source with the kernels of several, so that one cubin holds them all.
std::string join_sources(std::span<const NamedSource> kernels);

}  // namespace pto::jit::cuda
