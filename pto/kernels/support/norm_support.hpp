// What the norms' forward and backward kernels share.
#pragma once

#include <string_view>

#include <pto/kernels/norm.hpp>
#include <pto/kernels/support/rows.hpp>
#include <pto/kernels/support/variants.hpp>

namespace pto::detail::rows {

struct NormFeatures {
  std::string_view name;
  bool centres = false;
  bool is_flat = false;

  friend bool operator==(const NormFeatures&, const NormFeatures&) = default;
};

template <class Real>
Tile<1, 1, Real> mean_of(const Tile<1, V, Real>& row) {
  return row_sum(row) / cast<Real>(size(V));
}

/// The mean is taken off before squaring, since mean(x * x) - mean(x)^2 cancels.
template <class Real>
struct Deviations {
  Tile<1, 1, Real> mean = zeros<1, 1, Real>();
  Tile<1, V, Real> values;
  Tile<1, 1, Real> inverse_rms;

  Deviations(const Tile<1, V, Real>& x, bool centres, const Scalar<Real>& epsilon) : values(x) {
    if (centres) {
      mean = mean_of(x);
      values = row_expand_sub(x, mean);
    }
    inverse_rms = rsqrt(mean_of<Real>(values * values) + epsilon);
  }
};

inline void require_epsilon(std::string_view function, const Queue& queue, double epsilon) {
  if (!(epsilon >= 0))
    refuse(function, queue, "epsilon must be 0 or more, not " + to_string(epsilon));
}

}  // namespace pto::detail::rows
