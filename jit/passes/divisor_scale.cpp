#include "jit/passes/divisor_scale.hpp"

#include <cmath>

namespace pto::jit {

Value scale_into_range(Builder& out, Value divisor, const DivisorRange& range) {
  const auto power = [&](int exponent) {
    return out.real(divisor->dtype(), std::ldexp(1.0, exponent));
  };
  const Value magnitude = out.apply(Op::Abs, {divisor});
  const Value is_huge = out.apply(Op::Gt, {magnitude, power(range.limit)});
  const Value is_tiny = out.apply(Op::Lt, {magnitude, power(-range.limit)});
  return out.select(is_tiny, power(range.up), out.select(is_huge, power(-range.down), power(0)));
}

}  // namespace pto::jit
