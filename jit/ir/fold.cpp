#include "jit/ir/fold.hpp"

#include <algorithm>

#include "jit/ir/facts.hpp"
#include "jit/ir/scan.hpp"

namespace pto::jit {
namespace {

bool is_known(Value value) { return value->op == Op::Constant; }
bool is_broadcast(Value value) { return value->op == Op::Broadcast; }

bool is_one(Value value) {
  return is_constant(value, 1) ||
         (is_known(value) && is_float(value->dtype()) && value->attributes.constant.real() == 1);
}

bool commutes(Op op) {
  return op == Op::Add || op == Op::Mul || op == Op::Max || op == Op::Min || op == Op::And ||
         op == Op::Or || op == Op::Xor || op == Op::Eq || op == Op::Ne;
}

/// Work on a repeated value is done once, before it is repeated.
Value before_broadcast(Builder& builder, Node node) {
  node.type.shape = {};
  for (Value& operand : node.operands) {
    if (is_broadcast(operand)) operand = operand->operands[0];
    node.type.shape = joined(node.type.shape, operand->shape());
  }
  return builder.add(node);
}

Value of_constants(Builder& builder, const Node& node) {
  const auto at = [&](std::size_t position) {
    return position < node.operands.size() ? node.operands[position]->attributes.constant
                                           : Number{};
  };
  // A Number does not keep the payload of every NaN.
  if (node.op == Op::Bitcast && is_float(node.dtype())) return nullptr;
  return builder.constant(node.dtype(), evaluate_elementwise(node.op, node.operands.back()->dtype(),
                                                             node.dtype(), {at(0), at(1), at(2)}));
}

Value of_extreme(Op op, Value a, Value b) {
  if (provably_at_most(b, a)) std::swap(a, b);
  if (!provably_at_most(a, b)) return nullptr;
  return op == Op::Max ? b : a;
}

Value of_integers(Builder& builder, Op op, Value a, Value b) {
  const bool is_bool = a->dtype() == DType::Bool;
  switch (op) {
    case Op::Add: return is_constant(b, 0) ? a : nullptr;
    case Op::Sub:
      if (a == b) return builder.integer(0, a->dtype());
      return is_constant(b, 0) ? a : nullptr;
    case Op::Max:
    case Op::Min: return of_extreme(op, a, b);
    case Op::And:
    case Op::Or:
      if (is_bool && is_known(b)) return is_constant(b, op == Op::And ? 1 : 0) ? a : b;
      return a == b ? a : nullptr;
    default: return nullptr;
  }
}

/// A square is exact to the last bit, and a cube nearly so unless it is rounded to 16 bits twice.
Value of_power(Builder& builder, Value base, double exponent) {
  if (exponent == 1) return base;
  if (exponent != 2 && (exponent != 3 || is_half(base->dtype()))) return nullptr;
  const Value square = builder.apply(Op::Mul, {base, base});
  return exponent == 2 ? square : builder.apply(Op::Mul, {square, base});
}

Value of_binary(Builder& builder, Op op, Value a, Value b) {
  if (op == Op::Gt) return builder.apply(Op::Lt, {b, a});
  if (op == Op::Ge) return builder.apply(Op::Le, {b, a});
  // Constants go to the right, and otherwise the older operand comes first.
  if (commutes(op) && std::pair{is_known(a), a->id} > std::pair{is_known(b), b->id})
    return builder.apply(op, {b, a});
  if ((op == Op::Mul || op == Op::Div) && is_one(b)) return a;
  if (op == Op::Pow && is_known(b)) return of_power(builder, a, b->attributes.constant.real());
  return is_float(a->dtype()) ? nullptr : of_integers(builder, op, a, b);
}

/// The result may have a smaller shape than `node`.
Value of_elementwise(Builder& builder, const Node& node) {
  const std::vector<Value>& operands = node.operands;
  if (std::ranges::any_of(operands, is_broadcast)) return before_broadcast(builder, node);
  if (node.op == Op::Select) {
    if (is_known(operands[0])) return is_constant(operands[0], 0) ? operands[2] : operands[1];
    return operands[1] == operands[2] ? operands[1] : nullptr;
  }
  if (std::ranges::all_of(operands, is_known)) return of_constants(builder, node);
  if (node.op == Op::Cast && operands[0]->op == Op::Cast) {
    const Value original = operands[0]->operands[0];
    const bool widened_and_back = original->dtype() == node.dtype() &&
                                  is_narrow_float(node.dtype()) &&
                                  operands[0]->dtype() == DType::FP32;
    return widened_and_back ? original : nullptr;
  }
  return operands.size() == 2 ? of_binary(builder, node.op, operands[0], operands[1]) : nullptr;
}

Value of_value(Builder& builder, const Node& node) {
  if (is_pure(node.op) && node.op != Op::Constant && node.op != Op::Broadcast) {
    const Facts facts = derive_facts(node, builder.declarations());
    if (facts.low == facts.high) return builder.integer(facts.low, node.dtype());
  }
  if (is_elementwise(node.op)) return of_elementwise(builder, node);
  const Value first = node.operands.empty() ? nullptr : node.operands[0];
  switch (node.op) {
    case Op::Broadcast: return is_broadcast(first) ? first->operands[0] : nullptr;
    case Op::Reduce: return first->shape() == node.shape() ? first : nullptr;
    case Op::Scan:
      return node.shape()[node.attributes.axis].is_one() ? tiles_of(&node)[node.index()] : nullptr;
    case Op::Iota:
      return node.shape()[node.attributes.axis].is_one() ? builder.integer(0, node.dtype())
                                                         : nullptr;
    case Op::Mask:
      return is_whole(&node, Axis::Rows) && is_whole(&node, Axis::Cols) ? masked_by(&node)
                                                                        : nullptr;
    default: return nullptr;
  }
}

}  // namespace

std::optional<Value> fold(Builder& builder, const Node& node) {
  if (node.op == Op::Check && is_constant(node.operands[0], 1)) return nullptr;
  if (const Value simpler = of_value(builder, node))
    return builder.broadcast(simpler, node.shape());
  return std::nullopt;
}

}  // namespace pto::jit
