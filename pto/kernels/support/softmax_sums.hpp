// Sums weighted by a softmax, which can be found in parts and merged.
#pragma once

#include <limits>

#include <pto/pto.hpp>

namespace pto::detail {

/// R separate softmax-weighted sums, each scaled by the exponential of its own maximum.
template <Extent R, Extent C, class Real>
struct SoftmaxSums {
  /// Finite, so that having seen no key is not -inf less -inf.
  static constexpr auto kNoMaximum = std::numeric_limits<typename Real::host>::lowest();

  Tile<R, 1, Real> maximum = full<R, 1, Real>(kNoMaximum);
  Tile<R, 1, Real> weight = zeros<R, 1, Real>();
  Tile<R, C, Real> values = zeros<R, C, Real>();

  void rescale(const Tile<R, 1, Real>& new_maximum) {
    auto decay = exp(maximum - new_maximum);
    *this = {new_maximum, weight * decay, row_expand_mul(values, decay)};
  }

  [[nodiscard]] SoftmaxSums<1, C, Real> merged() const {
    const Tile<1, 1, Real> top = col_max(maximum);
    auto scale = col_expand_expdif(maximum, top);
    return {top, col_sum(weight * scale), col_sum(row_expand_mul(values, scale))};
  }
};

/// Merges the sums that spans of keys gave each query. `scales` is [B, H, Q, spans, 2], with the
/// maximum and then the weight, `values` is [B, H, Q, spans, D], and `out` is [B, H, Q, D].
template <class T>
void merge_spans(std::string_view function, const Queue& queue,
                 const TensorView<accum_t<T>>& scales, const TensorView<accum_t<T>>& values,
                 const TensorView<T>& out,
                 const std::optional<TensorView<accum_t<T>>>& log_sum_exp = {});

}  // namespace pto::detail
