#include "jit/products/streaming/rounds.hpp"

#include <algorithm>

namespace pto::jit::streaming {
namespace {

/// What must keep its place among its kind.
struct Ordered {
  bool checks = false;
  bool is_guarded = false;  ///< It may rely on an earlier check.
  bool uses_memory = false;
};

Ordered find_ordered(const Program& program, Value node) {
  Ordered found;
  walk(node, [&](Value inner) {
    found.checks |= inner->op == Op::Check;
    found.uses_memory |= (has_effect(inner->op) && inner->op != Op::Check) ||
                         (reads_tensor(inner->op) && program.tensors[inner->index()].written);
    found.is_guarded |= inner->op == Op::Gather || inner->op == Op::Scatter;
  });
  found.is_guarded |= found.checks || found.uses_memory || !node->regions.empty();
  return found;
}

}  // namespace

bool passes_scale_on(Value node) {
  switch (node->op) {
    case Op::SetValid:
    case Op::Neg: return true;
    // FP8 has too little range for a factor to be chosen by anyone but the author.
    case Op::Cast: return is_float(node->dtype()) && !is_fp8(node->dtype());
    case Op::Mask: return is_everywhere(payload_of(node), 0);
    default: return false;
  }
}

Value scaled_operand(Value node) {
  return node->op == Op::Mask ? masked_by(node) : node->operands[0];
}

Rounds::Rounds(const Program& spelled, const Dependents& tiles)
    : program_(spelled), tiles_(tiles), entries_(spelled) {
  visit(spelled.body);
}

int Rounds::ready(Value value, int depth) const {
  return value->depth != depth ? 0 : of(value) + (tiles_.consumer(value) ? 1 : 0);
}

int Rounds::first_loop(Value value, int depth) const {
  return value->depth != depth || tiles_.consumer(value) ? ready(value, depth)
                                                         : entries_[value].loop;
}

bool Rounds::is_in_time(Value value, const ShiftedExponential& exponential) const {
  return first_loop(value, exponential.peak->depth) <= of(exponential.peak);
}

std::vector<const ShiftedExponential*> Rounds::exponentials_of(Value peak) const {
  std::vector<const ShiftedExponential*> found;
  for (const ShiftedExponential& exponential : exponentials_)
    if (exponential.peak == peak) found.push_back(&exponential);
  return found;
}

/// Stores to different tensors may share a loop. Any other use of memory follows that loop.
void Rounds::visit(const Region& region) {
  int checked = 0;
  int accessed = 0;
  std::set<int> stored;  // By loop `accessed`.
  for (const Value node : region.nodes) {
    for (const Region& inner : node->regions) visit(inner);
    const Ordered order = find_ordered(program_, node);
    const std::optional<Consumer>& consumer = tiles_.consumer(node);
    const bool may_share = stored.empty() || (consumer && !stored.contains(node->index()));
    const int earliest = std::max(order.is_guarded ? checked : 0,
                                  order.uses_memory ? accessed + (may_share ? 0 : 1) : 0);
    if (consumer)
      place(*consumer, earliest);
    else
      place(node, earliest);
    if (order.checks) checked = of(node);
    if (order.uses_memory && std::exchange(accessed, of(node)) != of(node)) stored.clear();
    if (order.uses_memory && consumer) stored.insert(node->index());
  }
  mark_last_loop(region);
}

void Rounds::mark_last_loop(const Region& region) {
  int last_loop = 0;
  for (const Value node : region.nodes)
    if (tiles_.consumer(node)) last_loop = std::max(last_loop, of(node));
  for (const Value node : region.nodes) entries_[node].is_last = of(node) == last_loop;
}

void Rounds::place(Value node, int earliest) {
  Entry& entry = entries_[node];
  entry.round = entry.loop = earliest;
  const auto follow = [&](Value input) {
    entry.round = std::max(entry.round, ready(input, node->depth));
    entry.loop = std::max(entry.loop, first_loop(input, node->depth));
  };
  walk(node, [&](Value inner) {
    std::ranges::for_each(inner->operands, follow);
    for (const Region& region : inner->regions) std::ranges::for_each(region.yields, follow);
  });
  for (const Value result : node->results) entries_[result] = {entry.round, entry.round};

  const bool spans = tiles_.axis_of(node).has_value();
  if (!spans || node->dtype() != DType::Bool ||
      (!is_elementwise(node->op) && node->op != Op::SetValid))
    entry.loop = entry.round;
  if (spans) entry.factor = find_factor(node);
  if (node->op == Op::Ne && node->is_derived && is_everywhere(node->operands[1], 0))
    if (const ShiftedExponential* factor = factor_of(node->operands[0]);
        factor != nullptr && factor->node == plain(node->operands[0]) &&
        factor->peak->depth == node->depth && is_in_time(node->operands[1], *factor))
      entry.loop = of(factor->peak);
}

void Rounds::place(const Consumer& consumer, int earliest) {
  const int depth = consumer.node->depth;
  const ShiftedExponential* factor = factor_of(consumer.tile());
  if (consumer.is_store() || consumer.combiner() != Op::Add ||
      (factor != nullptr && factor->peak->depth != depth))
    factor = nullptr;
  int loop = earliest;
  for (const Consumer& term : tiles_.terms_of(consumer)) {
    for (const Value operand :
         std::span{term.node->operands}.first(term.is_product() ? 2 : term.node->operands.size())) {
      loop = std::max(loop, first_loop(operand, depth));
      if (factor != nullptr &&
          (operand == term.tile() ? factor_of(operand) != factor : !is_in_time(operand, *factor)))
        factor = nullptr;
    }
  }
  entries_[consumer.node] = {.round = factor != nullptr ? of(factor->peak) : loop,
                             .merged = factor};
}

/// Each of `terms` must have it or be zero, and the other operands of `node` must be in time.
const ShiftedExponential* Rounds::shared_factor(Value node,
                                                std::initializer_list<Value> terms) const {
  const ShiftedExponential* factor = nullptr;
  for (const Value term : terms)
    if (!is_everywhere(term, 0)) factor = factor_of(term);
  if (factor == nullptr) return nullptr;
  std::vector<Value> others = node->operands;
  for (const Value term : terms) {
    if (is_everywhere(term, 0)) continue;
    if (factor_of(term) != factor) return nullptr;
    others.erase(std::ranges::find(others, term));
  }
  return std::ranges::all_of(others, [&](Value other) { return is_in_time(other, *factor); })
             ? factor
             : nullptr;
}

const ShiftedExponential* Rounds::find_factor(Value node) {
  if (std::optional<ShiftedExponential> found = match_shifted_exponential(node, tiles_)) {
    const auto is_early = [&](Value input) { return is_in_time(input, *found); };
    return std::ranges::all_of(found->inputs, is_early) ? &exponentials_.emplace_back(*found)
                                                        : nullptr;
  }
  const auto having = [&](std::initializer_list<Value> terms) {
    return shared_factor(node, terms);
  };
  const std::vector<Value>& operands = node->operands;
  if (passes_scale_on(node)) return having({scaled_operand(node)});
  switch (node->op) {
    case Op::Div: return having({operands[0]});
    case Op::Mul: return having({operands[factor_of(operands[0]) != nullptr ? 0 : 1]});
    case Op::Fma: return having({operands[factor_of(operands[0]) != nullptr ? 0 : 1], operands[2]});
    case Op::Add:
    case Op::Sub: return having({operands[0], operands[1]});
    case Op::Select: return having({operands[1], operands[2]});
    default: return nullptr;
  }
}

}  // namespace pto::jit::streaming
