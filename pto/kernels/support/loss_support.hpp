// What the cross-entropy's kernels share.
//
// With p the softmax and w the class weights, a position whose label is y has the target
//   q[c] = (1 - smoothing) * w[y] * (c == y) + smoothing / V * w[c],
// the loss -sum(q * log(p)) + z * w[y] * lse^2, and the gradient mass * p - q, where
//   mass = sum(q) + 2 * z * w[y] * lse.
#pragma once

#include <cmath>

#include <pto/ad.hpp>
#include <pto/kernels/cross_entropy.hpp>
#include <pto/kernels/support/arguments.hpp>
#include <pto/kernels/support/labels.hpp>
#include <pto/kernels/support/variants.hpp>
#include <pto/temporary.hpp>

namespace pto::detail::labelled {

using kernels::CrossEntropyOptions;
using kernels::kCrossEntropySaved;
using kernels::Reduction;

inline constexpr Dim<"V"> V;

// What is saved of a position. The maximum stays apart from the sum, whose logarithm a large one
// would swamp.
inline constexpr int kMaximum = 0;
inline constexpr int kSum = 1;
inline constexpr int kWeight = 2;
inline constexpr int kMass = 3;

struct Features {
  bool has_weights;
  bool smooths;
  bool has_z_loss;
  bool has_softcap;
  Reduction reduction;

  template <class Real>
  explicit Features(const CrossEntropyOptions<Real>& options)
      : has_weights(options.class_weights.has_value()),
        smooths(options.label_smoothing != 0),
        has_z_loss(options.z_loss != 0),
        has_softcap(options.softcap.has_value()),
        reduction(options.reduction) {}

  friend bool operator==(const Features&, const Features&) = default;
};

template <class Real>
struct Target {
  Scalar<Real> label_weight = 1;
  Tile<1, V, Real> weights = full<1, V, Real>(1);
  Scalar<Real> on_label;   ///< The first term of q[y].
  Scalar<Real> per_class;  ///< What multiplies w[c] in the second.

  Target(const Features& features, const In<Real, V>& class_weights, const Index& label,
         const Scalar<Real>& smoothing) {
    if (features.has_weights) {
      label_weight = read(class_weights, {label});
      weights = load<1, V>(class_weights, {0});
    }
    on_label = (1 - smoothing) * label_weight;
    per_class = smoothing / cast<Real>(size(V));
  }
};

/// A logit, or a row of them, as the loss takes it.
template <class X, class Real>
X capped(const Features& features, X x, const Scalar<Real>& softcap) {
  if (features.has_softcap) x = tanh(x * (1 / softcap)) * softcap;
  return x;
}

template <class Real, class T>
Tile<1, V, Real> load_position(const In<T, B, S, V>& tensor, const Index& b, const Index& t) {
  return cast<Real>(load<1, V>(tensor, {b, t, 0}));
}

template <class Real>
struct Position {
  std::array<Scalar<Real>, kCrossEntropySaved> saved{0, 0, 0, 0};
  Scalar<Real> loss = 0;
  Scalar<Real> z_loss_part = 0;

  /// `x` and `picked`, which is the label's element of it, have been capped.
  void compute(const Features& features, const Tile<1, V, Real>& x, const Scalar<Real>& picked,
               const Target<Real>& target, const Scalar<Real>& z) {
    const Tile<1, 1, Real> maximum = row_max(x);
    saved[kMaximum] = item(maximum);
    saved[kSum] = item(row_sum(row_expand_expdif(x, maximum)));
    saved[kWeight] = target.label_weight;
    saved[kMass] = target.on_label;
    const Scalar<Real> log_sum = log(saved[kSum]);
    loss = target.on_label * (saved[kMaximum] - picked + log_sum);
    if (features.smooths) {
      // Differences from a logit do not cancel, and the label's is known before the maximum is.
      const Scalar<Real> pivot = ad::constant(where(abs(picked) < INFINITY, picked, 0));
      Scalar<Real> total = cast<Real>(size(V));
      if (features.has_weights) total = item(row_sum(target.weights));
      loss += target.per_class * (item(row_sum(target.weights * (pivot - x))) +
                                  total * (saved[kMaximum] - pivot + log_sum));
      saved[kMass] += target.per_class * total;
    }
    if (features.has_z_loss) {
      const Scalar<Real> lse = saved[kMaximum] + log_sum;
      z_loss_part = z * target.label_weight * lse * lse;
      loss += z_loss_part;
      saved[kMass] += 2 * z * target.label_weight * lse;
    }
  }
};

template <class Real>
using Saved = In<Real, B, S, kCrossEntropySaved>;

/// What the sum of the losses is divided by.
template <class Real>
Scalar<Real> divisor_of(const Features& features, const Saved<Real>& saved, const Index& counted) {
  if (features.reduction != Reduction::mean) return 1;
  if (!features.has_weights) return cast<Real>(counted);
  return sum_of<Real>(load<B, S>(permute<2, 0, 1>(saved), {kWeight, 0, 0}));
}

template <class Real>
auto total_loss_kernel(const Features& features) {
  const auto body = [features](In<Real, B, S> losses, Saved<Real> saved, Labels labels,
                               Out<Real, 1> out, Index shift, Index ignore_index,
                               Index vocabulary) {
    const Census census{labels, shift, ignore_index, vocabulary};
    const Scalar<Real> total = sum_of<Real>(load<B, S>(losses, {0, 0})) /
                               divisor_of<Real>(features, saved, census.counted);
    // A GPU runs this launch even if the one before it has failed on a bad label.
    store(full<1, 1, Real>(total), {0}, out, {.valid_cols = cast<INT64>(census.are_valid)});
  };
  return kernel("cross_entropy", body);
}

/// The arguments that all of them take, checked.
template <class Real>
struct Problem {
  Dimensions loss_shape;
  Dimensions saved_shape;
  TensorView<Real> class_weights;

  Problem(std::string_view name, const Queue& queue, const Dimensions& logits,
          const TensorView<INT64>& labels, const CrossEntropyOptions<Real>& options)
      : loss_shape(options.reduction == Reduction::none ? labels.shape() : Dimensions{1}),
        saved_shape(labels.shape()),
        class_weights(options.class_weights.value_or(unused<Real>(queue, {logits.back()}))) {
    require_labels(name, queue, logits, labels);
    require_shape(name, queue, "class_weights", class_weights.shape(), {logits.back()});
    if (!(options.label_smoothing >= 0 && options.label_smoothing <= 1))
      refuse(name, queue,
             "label_smoothing must be from 0 to 1, not " + to_string(options.label_smoothing));
    if (!std::isfinite(options.z_loss))
      refuse(name, queue, "z_loss must be finite, not " + to_string(options.z_loss));
    if (const double softcap = options.softcap.value_or(1); !(softcap >= 1e-30 && softcap <= 1e30))
      refuse(name, queue, "softcap must be from 1e-30 to 1e30, not " + to_string(softcap));
    saved_shape.push_back(kCrossEntropySaved);
  }
};

/// Where a kernel writes a number for each position, which are then reduced to `result`.
template <class Real>
class Reducing {
 public:
  Reducing(const Queue& queue, const std::optional<TensorView<Real>>& result,
           const TensorView<INT64>& labels, const CrossEntropyOptions<Real>& options)
      : queue_(queue), result_(result), labels_(labels), options_(options) {
    if (result && options.reduction != Reduction::none) own_.emplace(queue, labels.shape());
  }

  [[nodiscard]] std::optional<TensorView<Real>> positions() const {
    return own_ ? with_rank<Real>(*own_, 2) : with_rank(result_, 2);
  }

  void finish(const TensorView<Real>& saved, std::int64_t vocabulary) const {
    if (!own_ || !result_) return;
    kernel_with<total_loss_kernel<Real>>(Features{options_})(
        queue_, with_rank<Real>(*own_, 2), with_rank(saved, 3), with_rank(labels_, 2), *result_,
        options_.shift, options_.ignore_index, vocabulary);
  }

 private:
  const Queue& queue_;
  std::optional<TensorView<Real>> result_;
  const TensorView<INT64>& labels_;
  const CrossEntropyOptions<Real>& options_;
  std::optional<TemporaryTensor<Real>> own_;
};

/// The gradient of the loss, or its tangent, with an element for each position.
template <class Real>
TensorView<Real> for_each_position(const TensorView<Real>& given, const TensorView<INT64>& labels,
                                   Reduction reduction) {
  Layout layout = with_rank(layout_of(given), 2);
  if (reduction != Reduction::none) {
    layout.shape = with_rank(labels, 2).shape();
    layout.strides = {0, 0};
  }
  return TensorView<Real>{layout};
}

}  // namespace pto::detail::labelled
