#include "jit/products/streaming/dependents.hpp"

#include <algorithm>

#include "jit/ir/faults.hpp"

namespace pto::jit::streaming {

Dependents::Dependents(const Program& traced, Size dim)
    : program_(traced), dim_(dim), entries_(traced) {
  visit(traced.body);
}

std::optional<Axis> Dependents::axis_of(Value tile) const {
  const Shape& shape = tile->shape();
  if ((shape.rows == dim_) == (shape.cols == dim_)) return std::nullopt;
  return shape.cols == dim_ ? Axis::Cols : Axis::Rows;
}

/// A reduction of other tiles, such as a mask, joins the loops of its region if it has any.
void Dependents::visit(const Region& region) {
  std::vector<Consumer> found;
  for (const Value node : region.nodes) {
    for (const Region& inner : node->regions) visit(inner);
    classify(node);
    if (const std::optional<Consumer> consumer = as_consumer(node)) found.push_back(*consumer);
  }
  const auto takes_stream = [&](const Consumer& consumer) { return is_streamed(consumer.tile()); };
  if (std::ranges::none_of(found, takes_stream)) return;
  for (const Consumer& consumer : found)
    if (takes_stream(consumer) || (!consumer.is_product() && entries_[consumer.tile()].is_remade))
      entries_[consumer.node].consumer = consumer;
}

void Dependents::classify(Value node) {
  const std::optional<Axis> axis = axis_of(node);
  Entry& entry = entries_[node];
  entry.depends = entry.is_streamed = axis && node->op == Op::MatMul;
  entry.is_remade = node->op != Op::LoadTile || !program_.tensors[node->index()].written;
  for (const Value operand : node->operands) {
    entry.depends |= depends(operand);
    entry.waits |= waits(operand) || (depends(operand) && !is_streamed(operand));
    entry.is_streamed |= is_streamed(operand);
    entry.is_remade &= !spans(operand) || entries_[operand].is_remade;
  }
  if (!axis || !is_sliceable(node, *axis)) entry.is_streamed = entry.is_remade = false;
}

std::optional<Consumer> Dependents::as_consumer(Value node) const {
  const std::vector<Value>& operands = node->operands;
  const auto taking = [&](std::size_t position, Axis axis) {
    return axis_of(operands[position]) == axis && (is_fixed(node->shape()) || has_effect(node->op))
               ? std::optional{Consumer{node, position, axis}}
               : std::nullopt;
  };
  switch (node->op) {
    case Op::Reduce: return taking(0, node->attributes.axis);
    case Op::MatMul:
      return is_streamed(operands[0]) ? taking(0, Axis::Cols) : taking(1, Axis::Rows);
    case Op::StoreTile:
      // Of the elements that meet, the last in the order of rows stays.
      if (node->attributes.indexed_axes != 0) return std::nullopt;
      [[fallthrough]];
    case Op::AtomicTile:
    case Op::Deposit: return taking(operands.size() - 1, axis_of(node).value_or(Axis::Cols));
    default: return std::nullopt;
  }
}

std::vector<Consumer> Dependents::terms_of(const Consumer& sum) const {
  if (!sum.is_product()) return {sum};
  const std::optional<Consumer>& start = consumer(sum.node->operands[2]);
  std::vector<Consumer> terms = start ? terms_of(*start) : std::vector<Consumer>{};
  terms.push_back(sum);
  return terms;
}

Value plain(Value value) {
  while (value->op == Op::SetValid || value->op == Op::Item) value = value->operands[0];
  return value;
}

Value repeated_along(Value tile, Axis axis) {
  tile = plain(tile);
  if (tile->shape()[axis].is_one()) return tile;
  return tile->op == Op::Broadcast ? repeated_along(tile->operands[0], axis) : nullptr;
}

bool is_everywhere(Value tile, double number) {
  tile = plain(tile);
  if (tile->op == Op::Broadcast) return is_everywhere(tile->operands[0], number);
  if (tile->op != Op::Constant) return false;
  const Number constant = tile->attributes.constant;
  return number ==
         (is_float(tile->dtype()) ? constant.real() : static_cast<double>(constant.integer()));
}

Term valid_everywhere(const Term& tile) { return with_region(tile, {kUnbounded, kUnbounded}); }

Term with_count(const Term& tile, Axis axis, const Term& count) {
  compose::Extents region = {kUnbounded, kUnbounded};
  region[axis] = count;
  return with_region(tile, region);
}

Term applied_to(Value node, std::vector<Term> operands) {
  Shape shape;
  for (const Term& operand : operands) shape = joined(shape, operand.shape());
  for (Term& operand : operands)
    if (!is_scalar(operand.shape())) operand = operand.repeated_to(shape);
  return compose::add_node(node->op, {node->dtype(), shape}, operands, node->attributes);
}

Term chosen_by(const Node& choice, std::size_t position, const Term& chosen) {
  if (choice.op == Op::Mask)
    return Term::of(compose::builder().mask(window_of(&choice), Term{0}.as(DType::Bool).value(),
                                            chosen.value()));
  const Term condition = Term::of(choice.operands[0]);
  return chosen & (position == 1 ? condition : !condition);
}

}  // namespace pto::jit::streaming
