#include "jit/passes/exponentials.hpp"

namespace pto::jit {

Value scale_of(Value scaling) {
  return scaling->operands[scaling->operands[1]->is_scalar() ? 1 : 0];
}

std::optional<ScaledDifference> match_exponential(Value value) {
  if (value->op != Op::Exp && value->op != Op::ExpDiff && value->op != Op::Exp2)
    return std::nullopt;
  ScaledDifference found;
  found.exponential = value;
  Value inner = value->operands[0];
  while (!inner->is_scalar() && (inner->op == Op::Mul || inner->op == Op::Div)) {
    const bool scalar_on_right = inner->operands[1]->is_scalar();
    if (!scalar_on_right && (inner->op == Op::Div || !inner->operands[0]->is_scalar()))
      return std::nullopt;
    found.scalings.push_back(inner);
    inner = inner->operands[scalar_on_right ? 0 : 1];
  }
  if (inner->op != Op::Sub || inner->operands[1]->shape() == inner->shape()) return std::nullopt;
  found.minuend = inner->operands[0];
  found.subtrahend = inner->operands[1];
  return found;
}

std::optional<RowSum> match_row_sum(Value value) {
  if (value->op != Op::Reduce || value->attributes.combiner != Op::Add ||
      value->attributes.axis != Axis::Cols || !is_float(value->dtype()))
    return std::nullopt;
  const Value input = value->operands[0];
  const bool zero_padded = input->op == Op::Mask && is_whole(input, Axis::Rows) &&
                           payload_of(input)->op == Op::Constant &&
                           payload_of(input)->attributes.constant == Number{};
  return zero_padded ? RowSum{masked_by(input), input} : RowSum{input};
}

bool subtracts_row_max(const ScaledDifference& difference, const RowSum& sum) {
  const Value maximum = difference.subtrahend;
  if (maximum->op != Op::Reduce || maximum->attributes.combiner != Op::Max ||
      maximum->attributes.axis != Axis::Cols || difference.minuend->shape() != sum.terms->shape())
    return false;
  const Value input = maximum->operands[0];
  if (sum.mask == nullptr) return input == difference.minuend;
  return input->op == Op::Mask && masked_by(input) == difference.minuend &&
         window_of(input) == window_of(sum.mask) && payload_of(input)->op == Op::Constant &&
         payload_of(input)->attributes.constant == limit_of(input->dtype(), false);
}

std::optional<Normaliser> match_normaliser(Value value) {
  if ((value->op == Op::Add || value->op == Op::Max) && value->operands[1]->op == Op::Constant) {
    const double guard = value->operands[1]->attributes.constant.real();
    return guard >= 0x1p-126 && guard <= 1 ? match_normaliser(value->operands[0]) : std::nullopt;
  }
  const auto sum = match_row_sum(value);
  if (!sum) return std::nullopt;
  const auto difference = match_exponential(sum->terms);
  if (!difference || !subtracts_row_max(*difference, *sum)) return std::nullopt;
  Normaliser normaliser;
  for (const Value scaling : difference->scalings)
    if (const Value scale = scale_of(scaling);
        scale->op != Op::Constant || scale->attributes.constant.real() < 0)
      normaliser.may_be_negative.push_back(scale);
  return normaliser;
}

Value has_terms(Builder& out, Value terms) {
  const Span span = terms->op == Op::Mask ? window_of(terms).cols
                                          : Span{out.integer(0), out.extent(terms->shape().cols)};
  return out.apply(Op::Lt, {span.begin, span.end});
}

}  // namespace pto::jit
