// The `cuda` device: CUDA C++ compiled by NVRTC. The driver and NVRTC are loaded on first use.
#pragma once

#include <string>

#include "jit/export/target.hpp"

namespace pto::jit::cuda {

/// Throws an Error that says what is missing.
Backend& backend(int ordinal);

/// What launches on a GPU are sorted into classes by.
Sensitivity sensitivity();

/// `name` is such as "sm_90". Needs NVRTC, but no GPU.
ExportTarget export_target(std::string_view name);

struct OfflineBuild {
  std::string source;
  std::string cubin;
};

/// Compiles a traced and specialised program for a compute capability such as 80 or 90. Needs
/// NVRTC, but no GPU.
OfflineBuild compile_offline(const Program& program, const KernelOptions& options,
                             int compute_capability);

/// What the assembler says of such a program: its registers, its spills, and any product that it
/// had to serialise.
std::string report_resources(const Program& program, const KernelOptions& options,
                             int compute_capability);

bool has_nvrtc();

}  // namespace pto::jit::cuda
