// The activations of the row kernels, in forms whose derivatives are accurate too.
#pragma once

#include <pto/kernels/support/activations.hpp>
#include <pto/kernels/support/rows.hpp>

namespace pto::detail::rows {

enum class Gate : std::uint8_t { Silu, Gelu, TanhGelu };

/// Each activation is x times a distribution function of x. GELU's slopes are given, since one form
/// is a fit, and the other has a square that overflows where the slope is zero.
template <class T>
Wide<T> distribution_of(const Wide<T>& x, Gate gate) {
  if (gate == Gate::Silu) return sigmoid(x);
  if (gate == Gate::Gelu)
    return ad::with_jvp(normal_distribution<T, Wide<T>>,
                        [](const Wide<T>& at, const Wide<T>& along) {
                          return along * (exp(at * at * -0.5) * kNormalPeak);
                        })(x);
  return ad::with_jvp(tanh_gelu_distribution<Wide<T>>, [](const Wide<T>& at, const Wide<T>& along) {
    const Wide<T> value = tanh_gelu_distribution(at);
    const Wide<T> slope = value * (1 - value);
    return along * fma(slope * at * at, 3 * kGeluCubic, slope * kGeluLinear);
  })(x);
}

}  // namespace pto::detail::rows
