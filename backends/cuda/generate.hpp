#pragma once

#include "backends/cuda/kernel.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit::cuda {

/// From a traced and specialised program to CUDA C++.
GeneratedKernel generate_kernel(const Program& program, const Target& target,
                                const KernelOptions& options, const Observer& observer);

}  // namespace pto::jit::cuda
