#pragma once

#include <string>

#include "backends/cuda/plan/matrix/pipeline.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit::cuda {

inline constexpr const char* kEntryName = "pto_kernel";

struct GeneratedKernel {
  Program program;
  Layout layout;
  Pipeline pipeline;
  std::string source;  ///< Complete: it includes no header.
};

/// From a traced and specialised program to CUDA C++.
GeneratedKernel generate_kernel(const Program& program, const Target& target,
                                const KernelOptions& options, const Observer& observer);

std::string emit_source(const GeneratedKernel& kernel, const Target& target,
                        const KernelOptions& options);

}  // namespace pto::jit::cuda
