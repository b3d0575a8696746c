#include "jit/derivatives/forward_mode.hpp"

#include <algorithm>

#include "jit/derivatives/partials.hpp"
#include "jit/derivatives/scan_rules.hpp"
#include "jit/derivatives/tile_rules.hpp"
#include "jit/ir/scan.hpp"

namespace pto::jit {

Value ForwardMode::rewrite(Value node) {
  if (node->op == Op::Jvp && is_innermost(node)) {
    expand(node);
  } else if (node->op == Op::For) {
    rewrite_loop(node);
  } else if (node->op == Op::If) {
    rewrite_branch(node);
  } else {
    copy_primal(node);
    start_rule(node);
    if (node->op == Op::WithJvp && is_active(node->results[0]))
      tangents_[node->results[0]] = by_rule(node);
    else if (is_active(node))
      tangents_[node] = tangent_of(node);
  }
  return mapped(node);
}

void ForwardMode::expand(Value jvp) {
  const Region& body = jvp->regions[0];
  const int outputs = jvp->index();
  start_rule(jvp);
  for (const Value input : body.parameters) {
    const Value given = jvp->operands[input->index()];
    map(input, mapped(given));
    tangents_[input] = given_for(given, jvp->operands[body.parameters.size() + input->index()]);
  }
  differentiate(body, body.parameters, std::span{body.yields}.first(outputs), [&] {
    rewrite_nodes(body);
    start_rule(jvp);
    for (const Value result : jvp->results) {
      const Value yield = body.yields[result->index()];
      const bool is_tangent = result->index() / outputs == 1;
      map(result, is_tangent ? shaped_like(tangent(yield), term(yield)).value() : mapped(yield));
    }
  });
}

/// A support is followed into the next trip only where that costs the trip nothing.
void ForwardMode::rewrite_loop(Value loop) {
  const Region& body = loop->regions[0];
  std::map<int, Slot> slots;
  start_rule(loop);
  for (const Value result : loop->results) {
    const int position = result->index();
    if (!is_active(result) && !is_active(body.parameters[1 + position])) continue;
    Slot& slot = slots.emplace(position, result->type).first->second;
    if (const Derivative initial = tangent(loop->operands[kBoundsPerAxis + position]))
      slot.set(initial);
  }
  const auto take = [&](const Region& /*body*/) {
    start_rule(loop);
    for (const auto& [position, slot] : slots)
      tangents_[body.parameters[1 + position]] =
          slot.get(activity().beyond_adding(loop, position) == nullptr);
  };
  const auto pass_on = [&](const Region& /*body*/) {
    start_rule(loop);
    for (auto& [position, slot] : slots) slot.set(tangent(body.yields[position]));
  };
  copy_primal(loop, take, pass_on);
  for (const auto& [position, slot] : slots) tangents_[loop->results[position]] = slot.get();
}

void ForwardMode::rewrite_branch(Value branch) {
  std::map<int, Slot> slots;
  start_rule(branch);
  for (const Value result : branch->results)
    if (is_active(result)) slots.emplace(result->index(), result->type);
  copy_primal(branch, {}, [&](const Region& arm) {
    start_rule(branch);
    for (auto& [position, slot] : slots) slot.set(tangent(arm.yields[position]));
  });
  for (const auto& [position, slot] : slots) tangents_[branch->results[position]] = slot.get();
}

Derivative ForwardMode::by_rule(Value with_jvp) {
  const Region& rule = with_jvp->regions[0];
  for (const Value parameter : rule.parameters)
    tangents_[parameter] = tangent(with_jvp->operands[1 + parameter->index()]);
  Derivative result;
  differentiate_rule(with_jvp, [&] {
    rewrite_nodes(rule);
    result = tangent(rule.yields[0]);
  });
  start_rule(with_jvp);
  return result ? Derivative{result->valid_everywhere()} : std::nullopt;
}

Derivative ForwardMode::of_elementwise(Value node) {
  const std::vector<Term> operands = terms(node->operands);
  Derivative sum;
  for (int k = 0; k < std::ssize(operands); ++k)
    if (const Derivative given = tangent(node->operands[k]))
      add_to(sum, times_partial(*node, k, operands, term(node), given->converted(node->dtype())));
  return sum ? Derivative{without_vanished(sum->repeated_to(node->shape()), node)} : std::nullopt;
}

Derivative ForwardMode::of_scan(Value scan) {
  ScanDerivatives given;
  for (const Value tile : tiles_of(scan)) given.tiles.push_back(tangent(tile));
  for (const Value scalar : captured_by(scan)) given.captured[mapped(scalar)] = tangent(scalar);
  auto [value, result] = scan_tangent(mapped(scan), given);
  map(scan, value.value());
  return result;
}

Derivative ForwardMode::padded(Value node, const Derivative& inner, const compose::Box& box,
                               Value fill) {
  // A tangent is loaded with a fill of zero.
  Derivative sum = inner ? Derivative{inner->within(box, reads_tensor(node->op))} : std::nullopt;
  if (const Derivative around = tangent(fill))
    add_to(sum, around->only_where(!inside(node->shape(), box)));
  return sum;
}

Derivative ForwardMode::tangent_of(Value node) {
  if (is_elementwise(node->op)) return of_elementwise(node);
  const auto of = [&](int operand) { return tangent(node->operands[operand]); };
  if (reads_tensor(node->op)) {
    const Value fill = fill_of(source, node);
    return fill == nullptr ? loaded_tangent(node)
                           : padded(node, loaded_tangent(node), accessed(node), fill);
  }
  if (node->op == Op::Scan) return of_scan(node);
  if (std::ranges::none_of(node->operands,
                           [&](Value operand) { return tangent(operand).has_value(); }))
    return std::nullopt;

  const Value primal = mapped(node);
  const Axis axis = node->attributes.axis;
  switch (node->op) {
    case Op::Place:
    case Op::Move: return of(0);
    case Op::Item:
    case Op::SetValid: return of(0).value().valid_everywhere();
    case Op::Broadcast: return of(0).value().valid_everywhere().repeated_to(node->shape());
    case Op::Transpose: return of(0).value().transposed();
    case Op::Reduce:
      return within_valid(times_reduction_partials(primal, of(0).value()), node->operands[0], axis)
          .summed(axis);
    case Op::FillPad:
      return padded(node, of(0) ? Derivative{of(0).value().valid_everywhere()} : std::nullopt,
                    {compose::Ragged{term(node->operands[0])}.counts}, node->operands[1]);
    case Op::Mask:
      return padded(node, tangent(masked_by(node)), box_of(window_of(primal)), payload_of(node));
    case Op::MatMul: return product_tangent(primal, std::array{of(0), of(1), of(2)});
    case Op::Gather: return gather_tangent(primal, tangent(payload_of(node)).value());
    case Op::Sort: return gather_tangent(sort_as_gather(primal), of(0).value());
    case Op::Scatter:
      return scatter_tangent(primal, tangent(payload_of(node)), tangent(node->operands.back()));
    default: internal_error(fmt::format("{} has no rule for its tangent", info(node->op).name));
  }
}

}  // namespace pto::jit
