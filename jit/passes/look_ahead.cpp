#include "jit/passes/look_ahead.hpp"

namespace pto::jit {
namespace {

/// Offsets that build on one another would otherwise each repeat all those before them.
constexpr std::size_t kMostClones = 128;

}  // namespace

Value LookAhead::ahead(Value value, Value counter, int trips) {
  std::map<Value, Value> clones{
      {counter, out.apply(Op::Add, {mapped(counter), out.integer(trips)})}};
  return recomputed(value, counter->depth, clones);
}

Value LookAhead::recomputed(Value value, int depth, std::map<Value, Value>& clones) {
  if (value->depth < depth) return mapped(value);
  if (clones.contains(value)) return clones[value];
  if (!is_pure(value->op) || !value->is_scalar() || clones.size() >= kMostClones) return nullptr;
  clones[value] = nullptr;
  Node clone{value->op, value->type, {}, value->attributes};
  for (const Value operand : value->operands)
    if (clone.operands.emplace_back(recomputed(operand, depth, clones)) == nullptr) return nullptr;
  return clones[value] = out.add(std::move(clone));
}

Value LookAhead::with_prefetches(Value sweep, const std::vector<Node>& prefetches) {
  Node result = remapped(sweep);
  out.open_region();
  for (const Node& prefetch : prefetches) out.add(prefetch);
  Rewriter::rewrite_nodes(sweep->regions[0]);
  result.regions.push_back(out.close_region());
  return out.add(std::move(result));
}

}  // namespace pto::jit
