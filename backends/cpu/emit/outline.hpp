#pragma once

#include "backends/cpu/emit/code.hpp"

namespace pto::jit::cpu {

/// The first two arguments of a `Spread`.
struct Closure {
  llvm::Function* function;
  Lanes captures;
};

/// Emits `body(number)` as a `Segment` function. It may use any value of the current function.
Closure outline(Code& code, llvm::function_ref<void(Lanes)> body);

}  // namespace pto::jit::cpu
