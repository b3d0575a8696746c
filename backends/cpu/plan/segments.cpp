#include "backends/cpu/plan/segments.hpp"

#include <algorithm>

#include "jit/ir/access.hpp"

namespace pto::jit::cpu {

bool has_segments(const Program& planned, Value sweep) {
  const auto needs_order = [](Value node) {
    return node->op == Op::Atomic || node->op == Op::Scan ||
           (node->op == Op::Store && is_indexed(node)) ||
           (is_reduction(node->op) && node->attributes.axis == Axis::Rows);
  };
  return sweep->shape().rows.is_one() &&
         planned.capacity(sweep->shape().cols) > kLongestUndivided &&
         std::ranges::none_of(sweep->regions[0].nodes, needs_order);
}

}  // namespace pto::jit::cpu
