// The `cpu` device: explicit SIMD through LLVM ORC, with the grid on OpenMP threads.
#pragma once

#include "jit/export/target.hpp"

namespace pto::jit::cpu {

Backend& backend();

/// Any processor with the instruction set that the device uses here.
ExportTarget export_target();

}  // namespace pto::jit::cpu
