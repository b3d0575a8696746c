// One element of each row of a lowered tile, computed on its own from what the tile was made of.
// That saves a trip of the whole tile through scratch memory, or a sweep over it.
#pragma once

#include "jit/ir/builder.hpp"

namespace pto::jit {

/// `col` is an INT64 scalar or column. Null unless the tile is a few element-wise steps from
/// tensors that nothing writes. A lone exponential may differ in its last bits from a row's, so
/// none is computed if `must_match`. Outside the tile, the result is undefined.
Value pick_column(Builder& out, Value tile, Value col, bool must_match);

}  // namespace pto::jit
