// The `cpu` device: explicit SIMD through LLVM ORC, with the grid on OpenMP threads.
#pragma once

#include "jit/runtime/backend.hpp"

namespace pto::jit::cpu {

Backend& backend();

}  // namespace pto::jit::cpu
