#include "jit/passes/exponentials.hpp"

#include <algorithm>
#include <cmath>

namespace pto::jit {
namespace {

bool is_row_max(Value value) {
  return value->op == Op::Reduce && value->attributes.combiner == Op::Max &&
         value->attributes.axis == Axis::Cols;
}

bool is_float_constant(Value value, double low, double high) {
  return value->op == Op::Constant && value->attributes.constant.real() >= low &&
         value->attributes.constant.real() <= high;
}

bool converts_floats(Value value) {
  return value->op == Op::Cast && is_float(value->operands[0]->dtype());
}

Value without_widening(Value value) {
  return converts_floats(value) && bytes_of(value->operands[0]->dtype()) < bytes_of(value->dtype())
             ? value->operands[0]
             : value;
}

/// The other arm of a choice with a constant in [low, high]; else null.
Value guarded_by(Value choice, double low, double high) {
  if (choice->op != Op::Select) return nullptr;
  if (is_float_constant(choice->operands[1], low, high)) return choice->operands[2];
  return is_float_constant(choice->operands[2], low, high) ? choice->operands[1] : nullptr;
}

/// What a maximum was before it was rounded, or kept from being infinite.
Value unguarded(Value value) {
  constexpr double kBelowAnyScore = -1e4;
  if (converts_floats(value) ||
      (value->op == Op::Max && is_float_constant(value->operands[1], -HUGE_VAL, kBelowAnyScore)))
    return unguarded(value->operands[0]);
  const Value guarded = guarded_by(value, -HUGE_VAL, HUGE_VAL);
  const auto is_extreme = [](Value operand) {
    return is_float_constant(operand, -HUGE_VAL, kBelowAnyScore) ||
           is_float_constant(operand, -kBelowAnyScore, HUGE_VAL);
  };
  return guarded != nullptr && is_elementwise(value->operands[0]->op) &&
                 std::ranges::any_of(value->operands[0]->operands, is_extreme)
             ? unguarded(guarded)
             : value;
}

/// Takes the guards and roundings off the subtrahend. Rounding keeps the order, so `x * k - m * k`
/// is taken as `(x - m) * k`.
ScaledDifference with_plain_maximum(ScaledDifference difference) {
  const Value row = difference.minuend;
  const Value peak = difference.subtrahend = unguarded(difference.subtrahend);
  if (peak->op != row->op || (row->op != Op::Mul && row->op != Op::Div)) return difference;
  const Value scale = scale_of(row);
  const auto is_scaled = [&](Value scaling) {
    return scaling->operands[1] == scale || (row->op == Op::Mul && scaling->operands[0] == scale);
  };
  if (!scale->is_scalar() || !is_scaled(row) || !is_scaled(peak)) return difference;
  const auto unscaled = [&](Value scaling) {
    return scaling->operands[scaling->operands[1] == scale ? 0 : 1];
  };
  difference.scalings.push_back(row);
  difference.minuend = unscaled(row);
  difference.subtrahend = unguarded(unscaled(peak));
  return difference;
}

}  // namespace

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
  if (!is_row_max(difference.subtrahend) || difference.minuend->shape() != sum.terms->shape())
    return false;
  const Value input = without_widening(difference.subtrahend->operands[0]);
  const Value row = without_widening(difference.minuend);
  if (sum.mask == nullptr) return input == row;
  return input->op == Op::Mask && without_widening(masked_by(input)) == row &&
         window_of(input) == window_of(sum.mask) &&
         is_float_constant(payload_of(input), -HUGE_VAL, -HUGE_VAL);
}

bool waits_for_row_max(const ScaledDifference& difference) {
  const ScaledDifference plain = with_plain_maximum(difference);
  if (!is_row_max(plain.subtrahend)) return false;
  const Value input = without_widening(plain.subtrahend->operands[0]);
  return without_widening(input->op == Op::Mask ? masked_by(input) : input) ==
         without_widening(plain.minuend);
}

std::optional<Normaliser> match_normaliser(Value value) {
  constexpr double kSmallest = 0x1p-126;
  // A guard that is as wide as the row makes it differ from element to element.
  if (!value->shape().cols.is_one()) return std::nullopt;
  if (value->op == Op::Add || value->op == Op::Max)
    return is_float_constant(value->operands[1], kSmallest, 1)
               ? match_normaliser(value->operands[0])
               : std::nullopt;
  if (const Value guarded = guarded_by(value, kSmallest, 1)) return match_normaliser(guarded);

  const auto sum = match_row_sum(value);
  auto difference = sum ? match_exponential(sum->terms) : std::nullopt;
  if (!difference) return std::nullopt;
  Normaliser normaliser{.exponential = sum->terms,
                        .is_exact = subtracts_row_max(*difference, *sum)};
  difference = with_plain_maximum(*difference);
  if (!subtracts_row_max(*difference, *sum)) return std::nullopt;
  for (const Value scaling : difference->scalings)
    if (!is_float_constant(scale_of(scaling), 0, HUGE_VAL))
      normaliser.may_be_negative.push_back(scale_of(scaling));
  return normaliser;
}

NodeMap<int> count_rounds(const Program& lowered) {
  NodeMap<int> rounds{lowered};
  walk(lowered.body, [&](Value node) {
    int round = 0;
    for (const Value operand : node->operands) round = std::max(round, rounds[operand]);
    if (const auto difference = match_exponential(node);
        difference && waits_for_row_max(*difference) &&
        rounds[difference->subtrahend] <= rounds[difference->minuend] + 1)
      round = rounds[difference->minuend];
    rounds[node] = round + (node->op == Op::Reduce ? 1 : 0);
  });
  return rounds;
}

Value in_any_row(Builder& out, Value holds) {
  return out.apply(Op::Ne, {out.reduce(Op::Max, Axis::Rows, out.cast(holds, DType::INT32)),
                            out.integer(0, DType::INT32)});
}

Value has_terms(Builder& out, Value terms) {
  const Span span = terms->op == Op::Mask ? window_of(terms).cols
                                          : Span{out.integer(0), out.extent(terms->shape().cols)};
  return out.apply(Op::Lt, {span.begin, span.end});
}

}  // namespace pto::jit
