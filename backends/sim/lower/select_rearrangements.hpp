// Which of the vector unit's instructions move elements within Vec.
#pragma once

#include <string_view>

#include "backends/sim/lower/assembler.hpp"

namespace pto::jit::sim {

/// The cheapest that can do a Gather: "extract", "transpose", "restride" for any other evenly
/// spaced elements, or "gather".
std::string_view gather_name(Value gather, const Machine& machine);

/// Sorts the first `count` elements of each row, and returns them as pairs.
Operand add_sort(Assembler& out, Operand tile, const Operand& count);

}  // namespace pto::jit::sim
