// What instructions do to bytes. Each works over the extents of `result`.
#pragma once

#include <span>

#include "backends/sim/run/view.hpp"

namespace pto::jit::sim {

/// Converts, if the types differ.
void copy(const View& result, const View& source);
void elementwise(Op op, const View& result, std::span<const View> operands);
void iota(Axis axis, const View& result);
/// Folds `tile` in halves, inside `scratch`.
void reduce(Op combiner, Axis axis, const View& result, const View& tile, const View& scratch);
/// Adds the product, over the first `depth` terms, to `result`.
void multiply(const View& result, const View& left, const View& right, std::int64_t depth);

}  // namespace pto::jit::sim
