#pragma once

#include "jit/ir/program.hpp"

namespace pto::jit::cpu {

/// A running sum passes through its carry once for each register or row, so a long one in FP32
/// would lose digits. This does those in FP64.
Program widen_running_sums(const Program& lowered);

}  // namespace pto::jit::cpu
