#include "jit/ir/trips.hpp"

#include "jit/ir/facts.hpp"

namespace pto::jit {
namespace {

constexpr std::int64_t kMostTrips = std::numeric_limits<std::int64_t>::max();

/// Reads both as unsigned; the divisor is at most 2^63. Half the dividend fits a signed division,
/// and twice that quotient is at most one short.
Value unsigned_quotient(Builder& out, Value dividend, Value divisor) {
  const Value half =
      out.apply(Op::And, {out.apply(Op::Shr, {dividend, out.integer(1)}), out.integer(kMostTrips)});
  const Value even = out.apply(Op::Mul, {out.apply(Op::Div, {half, divisor}), out.integer(2)});
  const Value next = out.apply(Op::Add, {even, out.integer(1)});
  const Value left = out.apply(Op::Sub, {dividend, out.apply(Op::Mul, {next, divisor})});
  return out.select(out.apply(Op::Lt, {left, out.integer(0)}), even, next);
}

}  // namespace

Value trip_count(Builder& out, Value start, Value stop, Value step) {
  const Value zero = out.integer(0);
  const Value one = out.integer(1);
  // The tracer's builder does not fold, and a choice would blur the facts that are needed below.
  const auto by_direction = [&](Value up, Value down) {
    return step->facts.low > 0 ? up : out.select(out.apply(Op::Gt, {step, zero}), up, down);
  };
  const Value low = by_direction(start, stop);
  const Value high = out.apply(Op::Max, {by_direction(stop, start), low});
  const Value distance = out.apply(Op::Sub, {high, low});
  // A distance of 2^63 or more is still right as an unsigned number.
  const bool is_signed = !may_wrap(Op::Sub, high, low);

  Value trips = distance;
  if (!is_constant(step, 1)) {
    // Rounds up without adding the step, which could overflow.
    const Value last = out.apply(Op::Sub, {distance, one});
    const Value stride = out.apply(Op::Abs, {step});
    const Value later_trips =
        is_signed ? out.apply(Op::Div, {last, stride}) : unsigned_quotient(out, last, stride);
    trips = out.select(out.apply(is_signed ? Op::Gt : Op::Ne, {distance, zero}),
                       out.apply(Op::Add, {later_trips, one}), zero);
  }
  return is_signed ? trips
                   : out.select(out.apply(Op::Lt, {trips, zero}), out.integer(kMostTrips), trips);
}

}  // namespace pto::jit
