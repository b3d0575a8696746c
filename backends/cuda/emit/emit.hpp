#pragma once

#include <string>

#include "backends/cuda/kernel.hpp"

namespace pto::jit::cuda {

std::string emit_source(const GeneratedKernel& kernel, const Target& target,
                        const KernelOptions& options);

}  // namespace pto::jit::cuda
