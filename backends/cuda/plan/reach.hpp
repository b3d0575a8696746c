// A ragged row is often much shorter than its tile, and nothing need be computed past its end.
#pragma once

#include <span>

#include "jit/ir/program.hpp"

namespace pto::jit::cuda {

/// The column from which on these stores and reductions of one sweep do nothing. Null unless all
/// end at the same one, and most rows may be short.
Value find_reach(std::span<const Value> sinks);

}  // namespace pto::jit::cuda
