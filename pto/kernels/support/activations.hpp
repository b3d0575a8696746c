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

/// Polynomials in `t` for the base-2 logarithm of the normal distribution's mass past `t`, highest
/// power first. They serve results of 16 bits, at a fraction of the cost of erfc.
/// The mass errs by 8e-5 of itself over the range of FP16, and 6e-4 over that of BF16.
inline constexpr double kShortTailFit[] = {3.04293687e-08,  -1.91583219e-06, 5.16928061e-05,
                                           -0.000790721497, 0.00770631978,   -0.0517319248,
                                           -0.461350187,    -1.14985543,     -1.0001083};
/// By 2e-6 below 2, where a gate's large partner would show more; then by 1e-5 and 3e-4.
inline constexpr double kLongTailFit[] = {
    -5.99919983e-12, 4.76242989e-10,  -1.63692064e-08, 3.17268103e-07, -3.74527735e-06,
    2.60985253e-05,  -7.20195239e-05, -0.00052313786,  0.00774083938,  -0.0531264432,
    -0.458923399,    -1.1511538,      -0.999998629};

template <class X>
X normal_tail(const X& t, std::span<const double> fit) {
  X exponent = fma(t, fit[0], fit[1]);
  for (const double coefficient : fit.subspan(2)) exponent = fma(exponent, t, coefficient);
  return exp2(exponent);
}

/// The fits end here, where the tail is already zero.
inline constexpr int kEndOfNormalTail = 15;

template <FloatElement Result, class X>
X normal_distribution(const X& x) {
  if constexpr (is_half(Result::dtype)) {
    const X tail = normal_tail<X>(minimum(abs(x), kEndOfNormalTail), kLongTailFit);
    return where(x < 0, tail, 1 - tail);
  } else {
    return erfc(x * (-1 / std::numbers::sqrt2)) * 0.5;
  }
}

/// `x * normal_distribution(x)`, in the fewer operations that the end of a product can afford.
template <FloatElement Result, class X>
X gelu_of(const X& x) {
  if constexpr (is_half(Result::dtype)) {
    const X t = minimum(abs(x), kEndOfNormalTail);
    return fma(-t, normal_tail(t, kShortTailFit), relu(x));
  } else {
    return x * normal_distribution<Result>(x);
  }
}

template <class X>
X tanh_gelu_distribution(const X& x) {
  return sigmoid(x * fma(x * x, kGeluCubic, kGeluLinear));
}

}  // namespace pto::detail
