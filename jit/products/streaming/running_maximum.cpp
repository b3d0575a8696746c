#include "jit/products/streaming/running_maximum.hpp"

#include <cmath>
#include <numbers>

namespace pto::jit::streaming {
namespace {

/// The position of the operand that `node` either passes on or replaces by -inf; else -1.
int hidden_operand(Value node) {
  const auto hides = [&](int position) {
    return is_everywhere(node->operands[position], -HUGE_VAL);
  };
  if (node->op == Op::Mask) return is_everywhere(payload_of(node), -HUGE_VAL) ? 5 : -1;
  if (node->op != Op::Select || hides(1) == hides(2)) return -1;
  return hides(1) ? 2 : 1;
}

std::optional<Scaling> find_constant_scaling(Value tile, Axis axis) {
  // Far from the ends of the range, so that nothing overflows in only one of the two orders.
  constexpr double kLargestScale = 0x1p20;
  tile = plain(tile);
  if (const int position = hidden_operand(tile); position >= 0)
    return find_constant_scaling(tile->operands[position], axis);
  const auto scaled = match_scaling(tile, axis);
  if (!scaled || scaled->second.scale->op != Op::Constant ||
      scaled->first->shape() != tile->shape())
    return std::nullopt;
  const double scale = scaled->second.scale->attributes.constant.real();
  return scale >= 1 / kLargestScale && scale <= kLargestScale ? std::optional{scaled->second}
                                                              : std::nullopt;
}

Term minus_infinity_like(const Term& tile) { return compose::real(tile.dtype(), -HUGE_VAL); }

}  // namespace

RunningMaximum::RunningMaximum(const Consumer& peak, Slicer& slicer, Slicer::Outside outside,
                               bool round_as_written)
    : peak_(peak),
      slicer_(slicer),
      outside_(std::move(outside)),
      scaling_(round_as_written ? std::nullopt : find_constant_scaling(peak.tile(), peak.axis)) {}

Term RunningMaximum::early(Value value) const {
  return valid_everywhere(Term::of(outside_(value)));
}

Term RunningMaximum::unscaled_slice(Value tile) const {
  tile = plain(tile);
  const int position = hidden_operand(tile);
  if (position < 0)
    return valid_everywhere(
        slicer_.slice(match_scaling(tile, peak_.axis).value().first, peak_.axis));
  const Value scaled = slicer_.slice(tile, peak_.axis).value();
  Node hiding{scaled->op, scaled->type, scaled->operands};
  hiding.operands[position] = unscaled_slice(tile->operands[position]).value();
  return valid_everywhere(Term::of(compose::builder().add(std::move(hiding))));
}

Term RunningMaximum::advance(const Term& carried) {
  if (scaling_) row_ = unscaled_slice(peak_.tile());
  const Term counted = scaling_
                           ? with_count(row_, peak_.axis, slicer_.part_of(early(peak_.count())))
                           : slicer_.slice(peak_.tile(), peak_.axis);
  before_ = carried;
  return after_ = maximum(carried, reduced(Op::Max, peak_.axis, counted));
}

Term RunningMaximum::maximum_of(const Term& carried) const {
  return scaling_ ? compose::apply(scaling_->op, {carried, early(scaling_->scale)}) : carried;
}

Term RunningMaximum::guard(Value node, const Term& maximum) const {
  node = plain(node);
  if (node == peak_.node) return maximum;
  if (outside_(node) != nullptr) return early(node);
  std::vector<Term> operands;
  for (const Value operand : node->operands) operands.push_back(guard(operand, maximum));
  return applied_to(node, operands);
}

bool RunningMaximum::is_unscaled(const ShiftedExponential& exponential) const {
  return scaling_ && !exponential.of_both;
}

/// A stretch of -inf must add zeros, not exp(-inf + inf).
Term RunningMaximum::shift(const ShiftedExponential& exponential, const Term& carried) const {
  const Term maximum = maximum_of(carried);
  Term shift = is_unscaled(exponential) ? carried : maximum;
  if (exponential.guarded != peak_.node) {
    const Term guarded = guard(exponential.guarded, maximum);
    const Op inverse = scaling_ && scaling_->op == Op::Mul ? Op::Div : Op::Mul;
    shift = is_unscaled(exponential)
                ? where(guarded == maximum, carried,
                        compose::apply(inverse, {guarded, early(scaling_->scale)}))
                : guarded;
  }
  shift = where(shift == minus_infinity_like(shift), 0, shift);
  const std::optional<Scaling>& of_both = exponential.of_both;
  return of_both ? compose::apply(of_both->op, {shift, early(of_both->scale)}) : shift;
}

/// All that scales the difference is one multiplication, and FP32 is fastest in base 2.
Term RunningMaximum::exponential_of(const ShiftedExponential& exponential,
                                    const Term& difference) const {
  const bool changes_base = exponential.node->op == Op::Exp && difference.dtype() == DType::FP32;
  Term rate = compose::real(difference.dtype(), changes_base ? std::numbers::log2e : 1);
  std::vector<Scaling> scalings = exponential.rate;
  if (is_unscaled(exponential)) scalings.push_back(*scaling_);
  for (const auto& [op, scale] : scalings) rate = compose::apply(op, {rate, early(scale)});
  return compose::apply(changes_base ? Op::Exp2 : exponential.node->op, {difference * rate});
}

Term RunningMaximum::slice(const ShiftedExponential& exponential) const {
  const Term minuend = is_unscaled(exponential)
                           ? row_
                           : valid_everywhere(slicer_.slice(exponential.minuend, peak_.axis));
  return exponential_of(exponential, minuend - shift(exponential, after_));
}

Term RunningMaximum::decay(const ShiftedExponential& exponential) const {
  const Term grew = (before_ > minus_infinity_like(before_)) & (after_ > before_);
  return where(
      grew, exponential_of(exponential, shift(exponential, before_) - shift(exponential, after_)),
      1);
}

Term RunningMaximum::is_undefined(const ShiftedExponential& exponential,
                                  const Term& carried) const {
  return guard(exponential.guarded, maximum_of(carried)) == minus_infinity_like(carried);
}

}  // namespace pto::jit::streaming
