// The meaning of scans, positions of extremes and sorts.
#pragma once

#include "backends/ref/tile.hpp"

namespace pto::jit::ref {

/// `values` has the scan's operands, and the scalars that its combiner uses.
Tile scan(Value node, const NodeMap<Tile>& values);
Tile arg_extreme(Value node, const Counts& size, const Tile& tile, std::int64_t count);
Tile sort(Value node, const Counts& size, const Tile& tile, std::int64_t count);

}  // namespace pto::jit::ref
