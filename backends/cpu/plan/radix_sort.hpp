#pragma once

#include "jit/ir/program.hpp"

namespace pto::jit::cpu {

/// Whether a Sort is faster by digits than by comparing whole tiles.
bool suits_radix_sort(const Program& program, Value sort);

/// Writes each Sort of a lowered program as scalar loops over scratch memory.
Program lower_sorts(const Program& lowered);

}  // namespace pto::jit::cpu
