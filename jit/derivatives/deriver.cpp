#include "jit/derivatives/deriver.hpp"

#include <algorithm>
#include <cmath>

#include "jit/derivatives/shifts.hpp"
#include "jit/ir/addressing.hpp"
#include "jit/ir/build_ssa.hpp"
#include "jit/ir/faults.hpp"

namespace pto::jit {

bool is_innermost(Value derivative) {
  bool has_inner = false;
  walk(derivative->regions[0], [&](Value node) { has_inner |= is_derivative(node->op); });
  return !has_inner;
}

Value fill_of(const Program& program, Value load) {
  const int others = program.rank_of(load) + (load->op == Op::LoadTile ? 2 : 0);
  return std::ssize(load->operands) > others ? load->operands.back() : nullptr;
}

Deriver::Deriver(const Program& source) : Rewriter(source, Folding::Off) {
  walk(source.body, [&](Value node) { note_validity(node); });
}

Program Deriver::derive() { return build_ssa(run()); }

Deriver::Validity Deriver::validity_of(Value node, Axis axis) const {
  const auto of = [&](Value operand) { return regions_[operand][axis]; };
  const auto is_unbounded = [&](Value operand) { return of(operand) == Validity::Unbounded; };
  const auto unbounded_if = [](bool holds) {
    return holds ? Validity::Unbounded : Validity::Unknown;
  };
  const std::vector<Value>& operands = node->operands;
  const bool is_along = axis == node->attributes.axis;
  if (is_elementwise(node->op) || is_placement(node->op) || node->op == Op::Frozen)
    return std::ranges::count(operands, Validity::Counted, of) > 0
               ? Validity::Counted
               : unbounded_if(std::ranges::all_of(operands, is_unbounded));
  switch (node->op) {
    case Op::LoadTile:
      return fill_of(source, node) != nullptr ? Validity::Unbounded : Validity::Counted;
    case Op::Reduce: return is_along ? Validity::Counted : of(operands[0]);
    case Op::Broadcast: return is_along ? unbounded_if(is_unbounded(operands[0])) : of(operands[0]);
    case Op::Transpose: return regions_[operands[0]][other(axis)];
    case Op::SetValid:
      return unbounded_if(is_constant(operands[axis == Axis::Rows ? 1 : 2], kUnbounded));
    case Op::MatMul: return Validity::Unknown;
    default: return Validity::Unbounded;
  }
}

void Deriver::note_validity(Value node) {
  for (const Axis axis : kAxes) regions_[node][axis] = validity_of(node, axis);
  if (!is_derivative(node->op)) return;
  for (const Value input : node->regions[0].parameters)
    regions_[input] = regions_[node->operands[input->index()]];
}

void Deriver::differentiate(const Region& region, std::span<const Value> inputs,
                            std::span<const Value> outputs, const std::function<void()>& body) {
  const std::unordered_set<Value> shifts =
      find_shifts(source, region, Activity{region, inputs, outputs});
  for (const Value shift : shifts) is_shift_[shift] = true;
  const Activity own{region, inputs, outputs, shifts};
  const Activity* const outer = std::exchange(activity_, &own);
  body();
  activity_ = outer;
}

void Deriver::differentiate_rule(Value with_jvp, const std::function<void()>& body) {
  if (is_active(with_jvp->operands[0]))
    refuse(with_jvp,
           "the function captures a value that is being differentiated, and its rule has no "
           "tangent for that; make the value an argument");
  const Region& rule = with_jvp->regions[0];
  for (const Value tangent : rule.parameters)
    map(tangent, shaped_like(std::nullopt, term(with_jvp->operands[1 + tangent->index()])).value());
  differentiate(rule, rule.parameters, rule.yields, [&] {
    if (const Value use = activity().nonlinear_use(rule))
      refuse(use,
             "the rule given to with_jvp on line {} must be linear in its tangent u, such as "
             "slope(x) * u, and this is not",
             with_jvp->site.line);
    body();
  });
}

Value Deriver::copy_primal(Value node) {
  out.follow(node);
  map(node, copy(node));
  for (const Value value : values_of(node))
    if (is_shift_[value]) map(value, out.add({Op::Frozen, value->type, {mapped(value)}}));
  return mapped(node);
}

Value Deriver::copy_primal(Value node, const Hook& before, const Hook& after) {
  for (const Region& region : node->regions) hooks_[&region] = {&before, &after};
  const Value copied = copy_primal(node);
  for (const Region& region : node->regions) hooks_.erase(&region);
  return copied;
}

void Deriver::rewrite_nodes(const Region& region) {
  const auto hooks = hooks_.find(&region);
  if (hooks == hooks_.end()) return Rewriter::rewrite_nodes(region);
  if (const Hook& before = *hooks->second.first) before(region);
  Rewriter::rewrite_nodes(region);
  (*hooks->second.second)(region);
}

void Deriver::start_rule(Value old) {
  out.follow(old);
  out.set_deriving(true);
}

std::vector<Term> Deriver::terms(std::span<const Value> old) const {
  std::vector<Term> all;
  for (const Value value : old) all.push_back(term(value));
  return all;
}

Linear Deriver::given_for(Value primal, Value given) {
  agreeing(compose::Ragged{term(primal)}, compose::Ragged{term(given)});
  Linear linear = Linear{term(given)}.valid_everywhere();
  for (const Axis axis : kAxes)
    if (!is_counted(primal, axis)) linear = within_valid(linear, given, axis);
  return linear;
}

Linear Deriver::within_valid(const Linear& linear, Value value, Axis axis) {
  if (regions_[value][axis] == Validity::Unbounded) return linear;
  return linear.within(axis, 0, compose::Ragged{term(value)}.counts[axis]);
}

Linear Deriver::within_valid(const Linear& linear, Value value) {
  return within_valid(within_valid(linear, value, Axis::Rows), value, Axis::Cols);
}

compose::Box Deriver::accessed(Value access) {
  const Node node = remapped(access);
  const int rank = source.rank_of(access);
  return box_of((access->op == Op::Read
                     ? address_element(out, node, Outside::Fills)
                     : address_tile(out, node, {node.operands[rank], node.operands[rank + 1]},
                                    Outside::Fills))
                    .window);
}

/// Only where a log or a product has made -inf is its own derivative infinite. Any other has a
/// finite one, which the exponential's zero removes at no cost.
bool Deriver::may_vanish(Value exponential) const {
  constexpr std::size_t kMostSearched = 64;
  if (exponential->shape().cols.is_one()) return true;
  const auto is_spread = [](Value value) {
    return value->op == Op::Broadcast || value->is_scalar();
  };
  std::vector<Value> found = exponential->operands;
  for (std::size_t k = 0; k < found.size(); ++k) {
    const Value value = found[k];
    if (!is_active(value) || value->op == Op::Broadcast) continue;
    const std::vector<Value>& operands = value->operands;
    const auto meets_tile = [&](int side) {
      return is_active(operands[side]) && !is_spread(operands[1 - side]);
    };
    if (value->op == Op::Log || value->op == Op::Log2 || value->op == Op::Log1p ||
        (value->op == Op::Div && meets_tile(1)) ||
        (value->op == Op::Mul && (meets_tile(0) || meets_tile(1))) || k == kMostSearched)
      return true;
    if (value->op == Op::MatMul ||
        (info(value->op).cost == detail::Cost::Costly && value->op != Op::Div))
      continue;
    std::ranges::copy_if(operands, std::back_inserter(found), [&](Value operand) {
      return is_active(operand) &&
             !(is_elementwise(value->op) && operand->shape() != value->shape());
    });
  }
  return false;
}

Linear Deriver::without_vanished(const Linear& linear, Value node) {
  return (node->op == Op::Exp || node->op == Op::Exp2) && may_vanish(node)
             ? linear.only_where(term(node) != 0)
             : linear;
}

}  // namespace pto::jit
