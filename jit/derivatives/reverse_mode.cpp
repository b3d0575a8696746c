#include "jit/derivatives/reverse_mode.hpp"

#include <ranges>

#include "jit/derivatives/partials.hpp"
#include "jit/derivatives/scan_rules.hpp"
#include "jit/derivatives/tile_rules.hpp"
#include "jit/ir/scan.hpp"
#include "jit/products/depth_loops.hpp"

namespace pto::jit {

Value ReverseMode::rewrite(Value node) {
  if (is_replaying_ && has_effect(node->op)) return nullptr;
  if (node->op != Op::Vjp || !is_innermost(node)) return copy_primal(node);
  expand(node);
  return nullptr;
}

void ReverseMode::expand(Value vjp) {
  const Region& body = vjp->regions[0];
  const auto outputs = std::span{body.yields}.first(vjp->index());
  for (const Value input : body.parameters) map(input, mapped(vjp->operands[input->index()]));
  differentiate(body, body.parameters, outputs, [&] {
    rewrite_nodes(body);
    for (const Value result : vjp->results) map(result, mapped(body.yields[result->index()]));
    start_rule(vjp);
    for (std::size_t k = 0; k < outputs.size(); ++k)
      contribute(outputs[k], given_for(outputs[k], body.yields[outputs.size() + k]));
    sweep_back(body.nodes);
    start_rule(vjp);
    for (const Value input : body.parameters)
      map(vjp->results[(2 * outputs.size()) + input->index()],
          shaped_like(take(input), term(input)).value());
  });
}

void ReverseMode::contribute(Value value, const Derivative& cotangent) {
  if (cotangent && is_active(value))
    add_to(cotangents_[value],
           cotangent->valid_everywhere().converted(value->dtype()).repeated_to(value->shape()));
}

Derivative ReverseMode::take(Value value) {
  auto entry = cotangents_.extract(value);
  return entry ? entry.mapped() : std::nullopt;
}

void ReverseMode::sweep_back(std::span<const Value> nodes) {
  std::vector<Loaded> loads;
  for (const Value node : nodes | std::views::reverse) {
    if (!activity().reaches_into(node)) continue;
    start_rule(node);
    if (node->op == Op::For) {
      transpose_loop(node);
    } else if (node->op == Op::If) {
      std::vector<Derivative> of_results;
      for (const Value result : node->results) of_results.push_back(take(result));
      replay(node, of_results);
    } else if (node->op == Op::WithJvp) {
      transpose_rule(node);
    } else if (writes_tensor(node->op)) {
      contribute(node->operands.back(), stored_cotangent(node));
    } else if (const Derivative cotangent = take(node)) {
      if (reads_tensor(node->op)) loads.emplace_back(node, *cotangent);
      transpose(node, *cotangent);
    }
  }
  deposit(loads);
}

void ReverseMode::replay(Value owner, const std::vector<Derivative>& of_yields) {
  const std::vector<Value> taken = activity().taken_by(owner);
  std::vector<Slot> slots;
  slots.reserve(taken.size());
  for (const Value value : taken) slots.emplace_back(value->type);

  const std::vector<Value> results = mapped(owner->results);
  auto outer = std::exchange(cotangents_, {});
  const bool was_replaying = std::exchange(is_replaying_, true);
  copy_primal(owner, {}, [&](const Region& region) {
    start_rule(owner);
    for (std::size_t k = 0; k < of_yields.size(); ++k) contribute(region.yields[k], of_yields[k]);
    sweep_back(region.nodes);
    start_rule(owner);
    for (std::size_t k = 0; k < taken.size(); ++k) {
      const Derivative cotangent = take(taken[k]);
      if (owner->op == Op::If)
        slots[k].set(cotangent);
      else if (cotangent)
        slots[k].add(*cotangent);
    }
  });
  is_replaying_ = was_replaying;
  cotangents_ = std::move(outer);
  for (const Value result : owner->results) map(result, results[result->index()]);
  for (std::size_t k = 0; k < taken.size(); ++k) contribute(taken[k], slots[k].get());
}

/// Every term of a sum has the sum's cotangent, so the trips may run in their own order.
void ReverseMode::transpose_loop(Value loop) {
  std::vector<Derivative> of_sums;
  for (const Value result : loop->results) {
    const int position = result->index();
    const bool matters = is_active(result) || is_active(loop->regions[0].parameters[1 + position]);
    if (const Value use = matters ? activity().beyond_adding(loop, position) : nullptr)
      refuse(use->site.file != nullptr ? use : loop,
             "reverse mode goes back through a range only if its trips just add to what they "
             "carry, and the range on line {} does more with it here; "
             "add ragged tiles with + and a .fill of 0, unroll the loop in C++, use a scan or "
             "whole rows, or use ad::jvp",
             loop->site.line);
    const Derivative cotangent = take(result);
    contribute(loop->operands[kBoundsPerAxis + position],
               of_sums.emplace_back(cotangent ? Derivative{within_valid(*cotangent, result)}
                                              : std::nullopt));
  }
  replay(loop, of_sums);
}

void ReverseMode::transpose_rule(Value with_jvp) {
  const Derivative cotangent = take(with_jvp->results[0]);
  if (!cotangent) return;
  const Region& rule = with_jvp->regions[0];
  const Linear given = within_valid(*cotangent, with_jvp->results[0]);
  auto outer = std::exchange(cotangents_, {});
  std::vector<Derivative> of_inputs;
  differentiate_rule(with_jvp, [&] {
    rewrite_nodes(rule);
    start_rule(with_jvp);
    contribute(rule.yields[0], given);
    sweep_back(rule.nodes);
    for (const Value parameter : rule.parameters) of_inputs.push_back(take(parameter));
  });
  cotangents_ = std::move(outer);
  start_rule(with_jvp);
  for (std::size_t k = 0; k < of_inputs.size(); ++k)
    contribute(with_jvp->operands[1 + k], of_inputs[k]);
}

void ReverseMode::transpose_elementwise(Value node, const Linear& cotangent) {
  const std::vector<Term> operands = terms(node->operands);
  const Linear given = without_vanished(cotangent, node);
  for (int k = 0; k < std::ssize(operands); ++k) {
    const Value operand = node->operands[k];
    Derivative share =
        is_active(operand) ? times_partial(*node, k, operands, term(node), given) : std::nullopt;
    if (!share) continue;
    for (const Axis axis : kAxes)
      if (operands.size() > 1 && (!is_counted(operand, axis) || operand->shape() != node->shape()))
        share = within_valid(*share, node, axis);
    contribute(operand, share->summed_to(operand->shape()));
  }
}

void ReverseMode::transpose_scan(Value scan, const Linear& cotangent) {
  std::vector<Value> captured = captured_by(scan);
  std::erase_if(captured, [&](Value scalar) { return !is_active(scalar); });
  ScanDerivatives found = scan_cotangents(mapped(scan), cotangent, mapped(captured));
  for (std::size_t k = 0; k < found.tiles.size(); ++k)
    contribute(tiles_of(scan)[k], found.tiles[k]);
  for (const Value scalar : captured) contribute(scalar, found.captured[mapped(scalar)]);
}

void ReverseMode::transpose_fill(Value fill, const Linear& cotangent, const compose::Box& box) {
  if (is_active(fill))
    contribute(fill, cotangent.only_where(!inside(cotangent.shape(), box)).summed_to({}));
}

void ReverseMode::transpose(Value node, const Linear& cotangent) {
  if (is_elementwise(node->op)) return transpose_elementwise(node, cotangent);
  const Value primal = mapped(node);
  const Value first = node->operands[0];
  switch (node->op) {
    case Op::LoadTile:
    case Op::Read:
      if (const Value fill = fill_of(source, node); fill != nullptr && is_active(fill))
        transpose_fill(fill, cotangent, accessed(node));
      return;
    case Op::Place:
    case Op::Move:
    case Op::Item: return contribute(first, cotangent);
    case Op::SetValid: return contribute(first, within_valid(cotangent, node));
    case Op::Broadcast: return contribute(first, cotangent.summed(node->attributes.axis));
    case Op::Transpose: return contribute(first, cotangent.transposed());
    case Op::Reduce:
      return contribute(first,
                        times_reduction_partials(primal, cotangent.repeated_to(first->shape())));
    case Op::FillPad:
      transpose_fill(node->operands[1], cotangent, {compose::Ragged{term(first)}.counts});
      return contribute(first, cotangent);
    case Op::Mask:
      transpose_fill(payload_of(node), cotangent, box_of(window_of(primal)));
      return contribute(masked_by(node), cotangent.within(box_of(window_of(primal))));
    case Op::MatMul:
      for (const int factor : {0, 1})
        if (is_active(node->operands[factor]))
          contribute(node->operands[factor], product_cotangent(primal, factor, cotangent));
      return contribute(node->operands[2], within_valid(cotangent, node));
    case Op::Gather: return contribute(payload_of(node), gather_cotangent(primal, cotangent));
    case Op::Sort: return contribute(first, gather_cotangent(sort_as_gather(primal), cotangent));
    case Op::Scatter:
      contribute(payload_of(node), scatter_source_cotangent(primal, cotangent));
      return contribute(node->operands.back(), scatter_target_cotangent(primal, cotangent));
    case Op::Scan: return transpose_scan(node, cotangent);
    default: internal_error(fmt::format("{} has no rule for its cotangent", info(node->op).name));
  }
}

std::optional<Program> looped_for_reverse_mode(const Program& program) {
  // Those loops would take their factors from whole products, which are better streamed afterwards.
  if (!std::ranges::all_of(find_all(program.body, Op::MatMul), is_fixed, &Node::shape))
    return std::nullopt;
  return with_depth_loops(program, kModestDepths, Aliases::Unknown);
}

}  // namespace pto::jit
