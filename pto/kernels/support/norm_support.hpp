// What the norms' forward and backward kernels share.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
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

/// A row's mean, in two parts. One float would be off by a rounding of the mean's own size, which
/// is everything in a row that hardly varies. So `rest` is the mean of what `rough` leaves.
template <class Real>
struct Mean {
  Tile<1, 1, Real> rough = zeros<1, 1, Real>();
  Tile<1, 1, Real> rest = zeros<1, 1, Real>();

  template <Extent Columns>
  [[nodiscard]] Tile<1, Columns, Real> taken_from(const Tile<1, Columns, Real>& row) const {
    return row_expand_sub(row_expand_sub(row, rough), rest);
  }
};

/// A row, with its mean if it is to be centred.
template <class Real>
struct Spread {
  Mean<Real> mean;
  Tile<1, V, Real> roughly_centred;

  /// Without `refines`, the whole mean is in `rest`.
  Spread(const Tile<1, V, Real>& row, bool centres, bool refines = true) : roughly_centred(row) {
    if (!centres) return;
    if (refines) {
      // Whatever it is, `rest` makes up for it.
      mean.rough = ad::constant(mean_of(row));
      roughly_centred = row_expand_sub(row, mean.rough);
    }
    mean.rest = mean_of(roughly_centred);
  }

  /// Needs no pass after the one that finds the rests, since this one's is too small to cancel
  /// anything.
  [[nodiscard]] Tile<1, 1, Real> covariance(const Spread& other, bool centres) const {
    const Tile<1, 1, Real> product = mean_of<Real>(roughly_centred * other.roughly_centred);
    if (!centres) return product;
    return where(abs(product) < INFINITY, product - mean.rest * other.mean.rest, product);
  }

  [[nodiscard]] Tile<1, 1, Real> inverse_rms(bool centres, const Scalar<Real>& epsilon) const {
    return rsqrt(relu(covariance(*this, centres)) + epsilon);
  }
};

/// The row with a mean square of one, after its mean is taken off if it `centres`.
template <class Real>
Tile<1, V, Real> normalised(const Tile<1, V, Real>& row, bool centres,
                            const Scalar<Real>& epsilon) {
  const Spread<Real> spread{row, centres};
  return row_expand_mul(centres ? spread.mean.taken_from(row) : row,
                        spread.inverse_rms(centres, epsilon));
}

/// One that is too small for `Real` must still keep a row of zeros from dividing by zero.
template <class Real>
double checked_epsilon(std::string_view function, const Queue& queue, double epsilon) {
  using Limits = std::numeric_limits<typename Real::host>;
  if (!(epsilon >= 0))
    refuse(function, queue, "epsilon must be 0 or more, not " + to_string(epsilon));
  if (epsilon > Limits::max() && std::isfinite(epsilon))
    refuse(function, queue, "epsilon is " + to_string(epsilon) + ", which does not fit FP32");
  return epsilon > 0 ? std::max<double>(epsilon, Limits::denorm_min()) : 0;
}

}  // namespace pto::detail::rows
