// Rounding in every direction, from a floor and a cast to the nearest.
#include "jit/composites/term.hpp"
#include "jit/ir/float_formats.hpp"

namespace pto::detail::compose {
namespace {

Term magnitude(const Term& x) { return apply(Op::Abs, {x}); }
Term round_down(const Term& x) { return apply(Op::Floor, {x}); }
Term round_up(const Term& x) { return -round_down(-x); }
Term round_inward(const Term& x) { return where(x < 0, round_up(x), round_down(x)); }

Term to_whole_number(const Term& x, RoundMode mode) {
  if (mode == RoundMode::rint) return apply(Op::Rint, {x});
  if (mode == RoundMode::floor) return round_down(x);
  if (mode == RoundMode::ceil) return round_up(x);
  const Term inward = round_inward(x);
  if (mode == RoundMode::none || mode == RoundMode::trunc) return inward;

  const Term half = real(x.dtype(), 0.5);
  const Term goes_outward = mode == RoundMode::round
                                ? magnitude(x - inward) >= half
                                : (x != inward) & (round_down(inward * half) == inward * half);
  return where(goes_outward, where(x < 0, inward - 1, inward + 1), inward);
}

/// Starts from the nearest float. The bits of floats of one sign count outward from zero.
Term to_float(const Term& x, DType dtype, RoundMode mode) {
  const Term nearest = x.as(dtype);
  const Term back = nearest.as(x.dtype());
  const Term is_negative = x < 0;
  Term is_outward = where(is_negative, back<x, back> x);
  if (!is_float(x.dtype())) {
    // The way back saturates, which hides that these lie beyond every integer of the type.
    const Term wide = is_narrow_float(dtype) ? nearest.as(DType::FP32) : nearest;
    const Term bound = constant(x.dtype(), jit::limit_of(x.dtype(), false)).as(wide.dtype());
    is_outward = is_outward | (wide < bound) | (wide >= -bound);
  }
  Term is_short = (back < x) | (back > x);
  // No number lies beyond the one that a cast saturates at.
  if (dtype == DType::FP8_E4M3)
    is_short =
        is_short & (magnitude(nearest.as(DType::FP32)) < real(DType::FP32, jit::kLargestE4M3));
  const Term is_inexact = is_outward | is_short;

  const DType bits = dtype == DType::FP64 ? DType::INT64 : DType::INT32;
  const Term inward = nearest.bits_as(bits) - is_outward.as(bits);
  const auto moved_out_if = [&](const Term& condition) {
    return where(is_inexact, (inward + condition.as(bits)).bits_as(dtype), nearest);
  };
  switch (mode) {
    case RoundMode::floor: return moved_out_if(is_negative);
    case RoundMode::ceil: return moved_out_if(!is_negative);
    case RoundMode::odd: return moved_out_if((inward & 1) == 0);
    case RoundMode::trunc: return moved_out_if(0);
    default: {
      const auto value_of = [&](const Term& pattern) {
        return pattern.bits_as(dtype).as(x.dtype());
      };
      const Term is_tie = x - value_of(inward) == value_of(inward + 1) - x;
      return moved_out_if(is_outward | is_tie);
    }
  }
}

}  // namespace

ValueId round(ValueId x, RoundMode mode, const Site& site) {
  Tracer::at(site);
  const Term given = x;
  return to_whole_number(given.as(jit::widened(given.dtype())), mode).as(given.dtype()).id();
}

ValueId cast(ValueId x, DType dtype, RoundMode mode, const Site& site) {
  Tracer::at(site);
  const Term wide = Term{x}.as(jit::widened(Term{x}.dtype()));
  if (is_float(wide.dtype()) && is_integer(dtype))
    return to_whole_number(wide, mode).as(dtype).id();
  const bool is_exact =
      bytes_of(dtype) >= bytes_of(wide.dtype()) + (is_float(wide.dtype()) ? 0 : 1);
  if (!is_float(dtype) || is_exact || mode == RoundMode::none || mode == RoundMode::rint)
    return wide.as(dtype).id();
  return with_tangent(to_float(wide, dtype, mode), wide,
                      [&](const Term& tangent) { return tangent.as(dtype); })
      .id();
}

ValueId floor_remainder(ValueId remainder, ValueId divisor, const Site& site) {
  Tracer::at(site);
  const Term left = remainder;
  const Term by = Term{divisor}.as(left.dtype());
  return where((left != 0) & ((left < 0) != (by < 0)), left + by, left).id();
}

}  // namespace pto::detail::compose
