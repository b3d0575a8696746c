#include "backends/cuda/plan/reach.hpp"

#include <algorithm>

#include "jit/ir/access.hpp"

namespace pto::jit::cuda {
namespace {

/// The node whose window bounds what a sink does, if there is one.
Value windowed_by(Value sink) {
  if (is_access(sink->op)) return sink;
  const Value terms = sink->operands[0];
  const bool masks =
      sink->op != Op::Set && terms->op == Op::Mask && payload_of(terms)->op == Op::Constant &&
      payload_of(terms)->attributes.constant == identity_of(combiner_of(sink), terms->dtype());
  return masks ? terms : nullptr;
}

/// Whether an end moves with a loop, as at the edge of a tensor, where only the last tile is short.
bool follows_counter(Value end, int depth = 6) {
  return end->op == Op::Counter || (depth > 0 && is_elementwise(end->op) &&
                                    std::ranges::any_of(end->operands, [&](Value part) {
                                      return follows_counter(part, depth - 1);
                                    }));
}

}  // namespace

Value find_reach(std::span<const Value> sinks) {
  Value reach = nullptr;
  for (const Value sink : sinks) {
    const Value bounded = windowed_by(sink);
    if (bounded == nullptr || is_whole(bounded, Axis::Cols)) return nullptr;
    const Value end = window_of(bounded).cols.end;
    if (reach != nullptr && reach != end) return nullptr;
    reach = end;
  }
  return reach != nullptr && follows_counter(reach) ? nullptr : reach;
}

}  // namespace pto::jit::cuda
