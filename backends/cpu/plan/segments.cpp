#include "backends/cpu/plan/segments.hpp"

#include <algorithm>

#include "jit/ir/access.hpp"

namespace pto::jit::cpu {

bool has_segments(const Program& planned, Value sweep) {
  const auto needs_order = [](Value node) {
    return node->op == Op::AtomicAdd || (node->op == Op::Store && is_indexed(node)) ||
           (is_reduction(node->op) && node->attributes.axis == Axis::Rows);
  };
  return sweep->shape().rows.is_one() &&
         planned.capacity(sweep->shape().cols) > kLongestUndivided &&
         std::ranges::none_of(sweep->regions[0].nodes, needs_order);
}

Segments divide(Code& code, Lanes length, int trip) {
  constexpr std::int64_t kMostSegments = 128;
  const auto divided = [&](Lanes by) {
    return code.CreateUDiv(code.CreateAdd(length, code.plus(by, -1)), by);
  };
  const Lanes count =
      code.maximum(code.minimum(divided(code.index(kSegmentElements)), code.index(kMostSegments)),
                   code.index(1));
  return {count, code.round_up(divided(count), std::max(trip, kCacheLine))};
}

}  // namespace pto::jit::cpu
