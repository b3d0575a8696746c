#pragma once

#include <functional>

#include "jit/ir/program.hpp"

namespace pto::jit {

/// Runs `compile`, which works on `program`, where nothing about the caller's thread can affect it.
/// Passes, LLVM and NVRTC all recurse along chains of values, so the stack there grows with the
/// program.
void run_compilation(const Program& program, const std::function<void()>& compile);

}  // namespace pto::jit
