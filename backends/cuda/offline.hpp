// Compiling with NVRTC, but no GPU, as tests do. A compute capability is such as 80 or 90.
#pragma once

#include <string>

#include <pto/core/parameter.hpp>

#include "jit/ir/program.hpp"

namespace pto::jit::cuda {

bool has_nvrtc();

/// The source of a traced and specialised program.
std::string generate_offline(const Program& program, const KernelOptions& options,
                             int compute_capability);
/// Its cubin.
std::string compile_offline(const std::string& source, int compute_capability);
/// What the assembler says of it: its registers, its spills, and any product that it had to
/// serialise.
std::string report_resources(const std::string& source, int compute_capability);

}  // namespace pto::jit::cuda
