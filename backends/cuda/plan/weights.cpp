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
  return copies * weight_of(planned.body.nodes) > kHeaviestWholeKernel;
}

}  // namespace pto::jit::cuda
