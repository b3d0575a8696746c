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
/// is everything in a row that hardly varies. So `rest` is the mean of what `rough` leaves, and the
/// whole mean where `rough` can be zero.
template <class Real>
struct Mean {
  Tile<1, 1, Real> rough = zeros<1, 1, Real>();
  Tile<1, 1, Real> rest = zeros<1, 1, Real>();

  template <Extent Columns>
  [[nodiscard]] Tile<1, Columns, Real> taken_from(const Tile<1, Columns, Real>& row) const {
    return row_expand_sub(row_expand_sub(row, rough), rest);
  }
};

/// A row, with its mean if it is to be centred. Moments are found in one pass, as differences that
/// cancel unless the mean is small beside the deviations. Then a `recentred` row must give them.
template <class Real>
struct Spread {
  bool centres;
  Tile<1, V, Real> roughly_centred;  ///< The row less `mean.rough`.
  Mean<Real> mean;

  Spread(const Tile<1, V, Real>& row, bool is_centred) : centres(is_centred), roughly_centred(row) {
    if (centres) mean.rest = mean_of(row);
  }

  /// Of a row that has not been recentred.
  [[nodiscard]] Spread recentred() const {
    if (!centres) return *this;
    // Whatever it is, the new `rest` makes up for it.
    const Tile<1, 1, Real> rough = ad::constant(mean.rest);
    Spread nearer{row_expand_sub(roughly_centred, rough), centres};
    nearer.mean.rough = rough;
    return nearer;
  }

  /// Whether the variance loses less than a bit, and no square has overflowed.
  [[nodiscard]] Scalar<Bool> has_sound_variance() const {
    const Tile<1, 1, Real> square = mean_of<Real>(roughly_centred * roughly_centred);
    return item((mean.rest * mean.rest * 2 < square) & (square < INFINITY));
  }

  /// Whether the deviations lose about a bit at most, for a row that is never squared.
  [[nodiscard]] Scalar<Bool> has_sound_deviations() const {
    // Then the variance is at least a quarter of the mean square, and short random rows pass.
    constexpr double kLargestShare = 0.866;
    return item(abs(mean.rest) < mean_of<Real>(abs(roughly_centred)) * kLargestShare);
  }

  [[nodiscard]] Tile<1, 1, Real> covariance(const Spread& other) const {
    const Tile<1, 1, Real> product = mean_of<Real>(roughly_centred * other.roughly_centred);
    if (!centres) return product;
    return where(abs(product) < INFINITY, product - mean.rest * other.mean.rest, product);
  }

  [[nodiscard]] Tile<1, 1, Real> inverse_rms(const Scalar<Real>& epsilon) const {
    return rsqrt(relu(covariance(*this)) + epsilon);
  }
};

/// What gives a row a mean square of one, after its mean is taken off if it is to be centred.
template <class Real>
struct Normalisation {
  bool centres;
  Mean<Real> mean;
  Tile<1, 1, Real> inverse_rms;

  Normalisation(const Spread<Real>& row, const Scalar<Real>& epsilon)
      : centres(row.centres), mean(row.mean), inverse_rms(row.inverse_rms(epsilon)) {}

  [[nodiscard]] Tile<1, V, Real> of(const Tile<1, V, Real>& row) const {
    return row_expand_mul(centres ? mean.taken_from(row) : row, inverse_rms);
  }
};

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
