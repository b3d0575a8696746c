// The distribution functions that gate an activation: each is `x * distribution(x)`. None is found
// by taking a number near 1 from 1, so each keeps its relative accuracy far into the lower tail.
#pragma once

#include <numbers>
#include <span>

#include <pto/pto.hpp>

namespace pto::detail {

inline constexpr double kNormalPeak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
/// GELU's tanh form is the logistic function of `kGeluLinear * x + kGeluCubic * x^3`.
inline constexpr double kGeluLinear = 4 * kNormalPeak;
inline constexpr double kGeluCubic = 0.044715 * kGeluLinear;

/// The normal distribution's mass past `t`, for results of 16 bits. It errs by 8e-5 of itself over
/// the range of FP16, and 6e-4 over that of BF16, at a third of the cost of erfc.
template <class X>
X short_normal_tail(const X& t) {
  constexpr double kLogarithm[] = {3.04293687e-08,  -1.91583219e-06, 5.16928061e-05,
                                   -0.000790721497, 0.00770631978,   -0.0517319248,
                                   -0.461350187,    -1.14985543,     -1.0001083};
  X exponent = fma(t, kLogarithm[0], kLogarithm[1]);
  for (const double coefficient : std::span{kLogarithm}.subspan(2))
    exponent = fma(exponent, t, coefficient);
  return exp2(exponent);
}

/// The fit ends here, where the tail is already zero.
inline constexpr int kEndOfNormalTail = 15;

template <FloatElement Result, class X>
X normal_distribution(const X& x) {
  if constexpr (is_half(Result::dtype)) {
    const X tail = short_normal_tail<X>(minimum(abs(x), kEndOfNormalTail));
    return where(x < 0, tail, 1 - tail);
  } else {
    return erfc(x * (-1 / std::numbers::sqrt2)) * 0.5;
  }
}

/// `x * normal_distribution(x)`, in two operations fewer.
template <FloatElement Result, class X>
X gelu_of(const X& x) {
  if constexpr (is_half(Result::dtype)) {
    const X t = minimum(abs(x), kEndOfNormalTail);
    return fma(-t, short_normal_tail(t), relu(x));
  } else {
    return x * normal_distribution<Result>(x);
  }
}

template <class X>
X tanh_gelu_distribution(const X& x) {
  return sigmoid(x * fma(x * x, kGeluCubic, kGeluLinear));
}

}  // namespace pto::detail
