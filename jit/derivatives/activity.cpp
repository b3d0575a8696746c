#include "jit/derivatives/activity.hpp"

#include <algorithm>

#include "jit/derivatives/partials.hpp"
#include "jit/ir/access.hpp"

namespace pto::jit {
namespace {

/// `pending`, and all that edges lead to from there through values that are `allowed`.
template <class Edges, class Allowed>
std::unordered_set<Value> reachable(const Edges& edges, std::vector<Value> pending,
                                    const Allowed& allowed) {
  std::unordered_set<Value> reached;
  while (!pending.empty()) {
    const Value value = pending.back();
    pending.pop_back();
    if (!allowed(value) || !reached.insert(value).second) continue;
    if (const auto next = edges.find(value); next != edges.end())
      pending.insert(pending.end(), next->second.begin(), next->second.end());
  }
  return reached;
}

bool is_all_zero(Value value) {
  if (value->op == Op::Gather) return is_all_zero(payload_of(value));
  const bool only_moves = value->op == Op::SetValid || value->op == Op::Transpose ||
                          value->op == Op::Cast || value->op == Op::Broadcast;
  return only_moves ? is_all_zero(value->operands[0]) : is_zero(value);
}

bool is_older(Value a, Value b) { return a->id < b->id; }

}  // namespace

Activity::Activity(const Region& region, std::span<const Value> inputs,
                   std::span<const Value> outputs, const std::unordered_set<Value>& frozen) {
  connect(region);
  varying_ = reachable(users_, {inputs.begin(), inputs.end()},
                       [&](Value value) { return !frozen.contains(value); });
  active_ = reachable(sources_, {outputs.begin(), outputs.end()},
                      [&](Value value) { return varying_.contains(value); });
}

void Activity::connect(Value from, Value to) {
  if (!is_float(from->dtype()) || !is_float(to->dtype())) return;
  users_[from].push_back(to);
  sources_[to].push_back(from);
}

void Activity::connect(const Region& region) {
  for (const Value node : region.nodes) {
    if (node->regions.empty() || node->op == Op::WithJvp) {
      if (is_locally_constant(node->op)) continue;
      // The second operand of a Reduce is only room to work in.
      for (const Value operand :
           std::span{node->operands}.first(node->op == Op::Reduce ? 1 : node->operands.size()))
        connect(operand, values_of(node)[0]);
      continue;
    }
    for (const Region& inner : node->regions) {
      connect(inner);
      for (const Value result : node->results) connect(inner.yields[result->index()], result);
    }
    if (node->op != Op::For) continue;
    const Region& body = node->regions[0];
    for (const Value result : node->results) {
      const Value initial = node->operands[kBoundsPerAxis + result->index()];
      const Value carried = body.parameters[1 + result->index()];
      connect(initial, result);
      connect(initial, carried);
      connect(body.yields[result->index()], carried);
    }
  }
}

bool Activity::reaches_into(Value node) const {
  bool reaches = false;
  walk(node, [&](Value inner) {
    for (const Value value : values_of(inner)) reaches |= has(value);
  });
  return reaches;
}

std::vector<Value> Activity::taken_by(Value owner) const {
  std::vector<Value> taken;
  const auto note = [&](const std::vector<Value>& values) {
    for (const Value value : values)
      if (has(value) && value->depth <= owner->depth) taken.push_back(value);
  };
  walk(owner, [&](Value node) {
    if (node != owner) note(node->operands);
    for (const Region& region : node->regions) note(region.yields);
  });
  std::ranges::sort(taken, is_older);
  taken.erase(std::ranges::unique(taken).begin(), taken.end());
  return taken;
}

bool Activity::only_adds(Value node, const Values& carriers) const {
  const std::vector<Value>& sources = sources_.at(node);
  const auto carries = [&](Value source) { return carriers.contains(source); };
  const auto count = std::ranges::count_if(sources, carries);
  switch (node->op) {
    case Op::Add: return count == 1;
    case Op::Sub: return count == 1 && carries(sources.front());
    case Op::Fma:
    case Op::MatMul: return count == 1 && carries(sources.back());
    case Op::Select:
    case Op::Result:
    case Op::Carried:
    case Op::Cast:
    case Op::Item:
    case Op::SetValid:
    case Op::Place:
    case Op::Move: return count == std::ssize(sources);
    default: return false;
  }
}

Value Activity::beyond_adding(Value loop, int position) const {
  const Region& body = loop->regions[0];
  const Value carried = body.parameters[1 + position];
  const Values carriers = reachable(
      users_, {carried}, [&](Value value) { return has(value) && value->depth > loop->depth; });
  std::vector<Value> ordered(carriers.begin(), carriers.end());
  std::ranges::sort(ordered, is_older);
  for (const Value node : ordered)
    if (node != carried && !only_adds(node, carriers)) return node;
  // Another result would show the sum as it was a trip earlier.
  for (const Value result : loop->results)
    if (has(result) &&
        carriers.contains(body.yields[result->index()]) != (result->index() == position))
      return body.yields[position];
  return nullptr;
}

Value Activity::nonlinear_use(const Region& region) const {
  Value found = nullptr;
  walk(region, [&](Value node) {
    const auto varies = [&](std::size_t k) {
      return k < node->operands.size() && varying_.contains(node->operands[k]);
    };
    if (found != nullptr || (!varies(0) && !varies(1) && !varies(2))) return;
    const auto is_term = [&](std::size_t k) { return varies(k) || is_all_zero(node->operands[k]); };
    bool is_linear =
        !is_elementwise(node->op) && node->op != Op::Sort && node->op != Op::ArgExtreme;
    switch (node->op) {
      case Op::Neg:
      case Op::Cast: is_linear = is_float(node->dtype()); break;
      case Op::Add:
      case Op::Sub: is_linear = is_term(0) && is_term(1); break;
      case Op::Select: is_linear = is_term(1) && is_term(2); break;
      case Op::Mul: is_linear = varies(0) != varies(1); break;
      case Op::Fma:
      case Op::MatMul: is_linear = varies(0) != varies(1) && is_term(2); break;
      case Op::Div: is_linear = !varies(1); break;
      case Op::Reduce: is_linear = node->attributes.combiner == Op::Add; break;
      default: break;
    }
    if (!is_linear) found = node;
  });
  const Value result = region.yields[0];
  return found != nullptr || varying_.contains(result) || is_all_zero(result) ? found : result;
}

}  // namespace pto::jit
