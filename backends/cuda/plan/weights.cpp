#include "backends/cuda/plan/weights.hpp"

#include "jit/ir/access.hpp"

namespace pto::jit::cuda {
namespace {

/// Up to here one function takes a few seconds, which is worth it for the faster code.
constexpr int kHeaviestWholeKernel = 1280;

int own_weight(Value node) {
  switch (node->op) {
    case Op::Constant: return 0;
    case Op::Sweep: return 8;
    case Op::For:
    case Op::If:
    case Op::Check: return 4;
    default: return info(node->op).cost == detail::Cost::Costly ? 12 : 1;
  }
}

}  // namespace

int weight_of(std::span<const Value> nodes) {
  int weight = 0;
  for (const Value node : nodes) weight += weight_of(node);
  return weight;
}

int weight_of(Value node) {
  int weight = own_weight(node);
  for (const Region& region : node->regions) weight += weight_of(region.nodes);
  if (node->op == Op::Sweep)
    for (const Value inner : node->regions[0].nodes) weight += traffic_of(inner);
  return weight;
}

int traffic_of(Value node) {
  // A ragged access has a second form, which moves one element at a time.
  if (is_access(node->op))
    return is_whole(node, Axis::Rows) && is_whole(node, Axis::Cols) ? 12 : 36;
  if (is_reduction(node->op)) return 12;
  return node->op == Op::Get || node->op == Op::Set ? 2 : 0;
}

bool is_huge(const Program& planned, int copies) {
  const int weight = copies * weight_of(planned.body.nodes);
  // Dividing a loop's body would send what it carries through memory on every trip.
  const bool is_one_loop = std::ranges::any_of(find_all(planned.body, Op::For), [&](Value loop) {
    return 2 * copies * weight_of(loop) > weight;
  });
  return weight > kHeaviestWholeKernel * (is_one_loop ? 2 : 1);
}

}  // namespace pto::jit::cuda
