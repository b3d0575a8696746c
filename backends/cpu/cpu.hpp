// The `cpu` device: explicit SIMD through LLVM ORC, with the grid on OpenMP threads.
#pragma once

#include "backends/cpu/machine.hpp"
#include "jit/export/target.hpp"

namespace pto::jit::cpu {

Backend& backend();

/// For tests: a device that compiles for `machine`, whichever processor this is.
[[gnu::visibility("default")]] std::unique_ptr<Backend> make_backend(Machine machine);

/// Any processor with the instruction set that the device uses here.
ExportTarget export_target();

}  // namespace pto::jit::cpu
