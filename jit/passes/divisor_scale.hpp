// Keeps a divisor's reciprocal from overflowing or being subnormal.
#pragma once

#include "jit/ir/builder.hpp"

namespace pto::jit {

/// Exponents of two. A divisor below 2^-limit is scaled by 2^up, and one above 2^limit by 2^-down.
struct DivisorRange {
  int limit, up, down;
};

/// A power of two, usually 1, for both the divisor and the dividend. Where it over- or underflows
/// the dividend, the quotient would have too.
Value scale_into_range(Builder& out, Value divisor, const DivisorRange& range);

}  // namespace pto::jit
