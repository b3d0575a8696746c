// With p the softmax and w the class weights, a position whose label is y has the target
//   q[c] = (1 - smoothing) * w[y] * (c == y) + smoothing / V * w[c],
// the loss -sum(q * log(p)) + z * w[y] * lse^2, and the gradient mass * p - q, where
//   mass = sum(q) + 2 * z * w[y] * lse.
#include <cmath>

#include <pto/kernels/cross_entropy.hpp>
#include <pto/kernels/support/arguments.hpp>
#include <pto/kernels/support/instantiate.hpp>
#include <pto/kernels/support/labels.hpp>
#include <pto/kernels/support/variants.hpp>
#include <pto/temporary.hpp>

namespace pto::kernels {
namespace {

using namespace detail::labelled;
using detail::with_rank;

constexpr Dim<"V"> V;

// What is saved of a position. The maximum stays apart from the sum, whose logarithm a large one
// would swamp.
constexpr int kMaximum = 0;
constexpr int kSum = 1;
constexpr int kWeight = 2;
constexpr int kMass = 3;

struct Features {
  bool has_weights;
  bool smooths;
  bool has_z_loss;
  Reduction reduction;

  template <class Real>
  explicit Features(const CrossEntropyOptions<Real>& options)
      : has_weights(options.class_weights.has_value()),
        smooths(options.label_smoothing != 0),
        has_z_loss(options.z_loss != 0),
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

template <class Real>
struct Position {
  std::array<Scalar<Real>, kCrossEntropySaved> saved{0, 0, 0, 0};
  Scalar<Real> loss = 0;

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
      const Scalar<Real> pivot = where(abs(picked) < INFINITY, picked, 0);
      Scalar<Real> total = cast<Real>(size(V));
      if (features.has_weights) total = item(row_sum(target.weights));
      loss += target.per_class * (item(row_sum(target.weights * (pivot - x))) +
                                  total * (saved[kMaximum] - pivot + log_sum));
      saved[kMass] += target.per_class * total;
    }
    if (features.has_z_loss) {
      const Scalar<Real> lse = saved[kMaximum] + log_sum;
      loss += z * target.label_weight * lse * lse;
      saved[kMass] += 2 * z * target.label_weight * lse;
    }
  }
};

template <class T>
auto loss_kernel(const Features& features) {
  using Real = accum_t<T>;
  const auto body = [features](In<T, B, S, V> logits, Labels labels, Out<Real, B, S> losses,
                               Out<Real, B, S, kCrossEntropySaved> saved, In<Real, V> class_weights,
                               Index shift, Index ignore_index, Scalar<Real> smoothing,
                               Scalar<Real> z) {
    count_checked(labels, shift, ignore_index, size(V));
    for (auto [b, t] : grid(size(B), size(S))) {
      const Index label = read(labels, {b, t + shift}, ignore_index);
      Position<Real> position;
      when(label != ignore_index, [&] {
        position.compute(features, cast<Real>(load<1, V>(logits, {b, t, 0})),
                         cast<Real>(read(logits, {b, t, label})),
                         {features, class_weights, label, smoothing}, z);
      });
      write(position.loss, {b, t}, losses);
      for (int k = 0; k < kCrossEntropySaved; ++k) write(position.saved[k], {b, t, k}, saved);
    }
  };
  return detail::named(kernel("cross_entropy", body),
                       {"logits", "labels", "loss", "saved", "class_weights"});
}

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

template <class Real>
Tile<1, V, Real> gradient_of(const Features& features, const Tile<1, V, Real>& x,
                             const Position<Real>& position, const Index& label,
                             const Target<Real>& target, const Scalar<Real>& upstream) {
  const auto& saved = position.saved;
  Tile<1, V, Real> q =
      where(col_index<1, V>() == cast<INT32>(label), upstream * target.on_label, 0);
  if (features.smooths) q += target.weights * (upstream * target.per_class);
  return fma(exp(x - saved[kMaximum]), upstream * saved[kMass] / saved[kSum], -q);
}

template <class T>
auto gradient_kernel(const Features& features) {
  using Real = accum_t<T>;
  const auto body = [features](In<T, B, S, V> logits, Labels labels, Saved<Real> saved,
                               In<Real, B, S> grad_losses, Out<T, B, S, V> grad_logits,
                               In<Real, V> class_weights, Index shift, Index ignore_index,
                               Scalar<Real> smoothing) {
    const Scalar<Real> divisor =
        divisor_of<Real>(features, saved, count_checked(labels, shift, ignore_index, size(V)));
    for (auto [b, t] : grid(size(B), size(S))) {
      const Index label = read(labels, {b, t + shift}, ignore_index);
      Position<Real> position;
      for (int k = 0; k < kCrossEntropySaved; ++k) position.saved[k] = read(saved, {b, t, k});
      const Scalar<Real> upstream = read(grad_losses, {b, t}) / divisor;

      const auto clear = [&] { store(zeros<1, V, T>(), {b, t, 0}, grad_logits); };
      const auto differentiate = [&] {
        store(cast<T>(gradient_of<Real>(features, cast<Real>(load<1, V>(logits, {b, t, 0})),
                                        position, label,
                                        {features, class_weights, label, smoothing}, upstream)),
              {b, t, 0}, grad_logits);
      };
      when(label == ignore_index, clear, differentiate);
    }
  };
  return detail::named(kernel("cross_entropy_backward", body),
                       {"logits", "labels", "saved", "grad_loss", "grad_logits", "class_weights"});
}

/// The arguments that both directions take, checked.
template <class Real>
struct Problem {
  Dimensions loss_shape;
  Dimensions saved_shape;
  TensorView<Real> class_weights;

  Problem(std::string_view name, const Queue& queue, const Dimensions& logits,
          const TensorView<INT64>& labels, const CrossEntropyOptions<Real>& options)
      : loss_shape(options.reduction == Reduction::none ? labels.shape() : Dimensions{1}),
        saved_shape(labels.shape()),
        class_weights(
            options.class_weights.value_or(detail::unused<Real>(queue, {logits.back()}))) {
    require_labels(name, queue, logits, labels);
    detail::require_shape(name, queue, "class_weights", class_weights.shape(), {logits.back()});
    if (!(options.label_smoothing >= 0 && options.label_smoothing <= 1))
      detail::refuse(
          name, queue,
          "label_smoothing must be from 0 to 1, not " + detail::to_string(options.label_smoothing));
    if (!std::isfinite(options.z_loss))
      detail::refuse(name, queue,
                     "z_loss must be finite, not " + detail::to_string(options.z_loss));
    saved_shape.push_back(kCrossEntropySaved);
  }
};

}  // namespace

template <FloatElement T>
void cross_entropy(const Queue& queue, const TensorView<T>& logits, const TensorView<INT64>& labels,
                   const TensorView<accum_t<T>>& loss, const OptionalView<accum_t<T>>& saved,
                   const CrossEntropyOptions<accum_t<T>>& options) {
  using Real = accum_t<T>;
  constexpr std::string_view kName = "cross_entropy";
  const Problem<Real> problem{kName, queue, logits.shape(), labels, options};
  detail::require_output(kName, queue, "loss", layout_of(loss), problem.loss_shape);
  if (saved) {
    detail::require_shape(kName, queue, "saved", saved->shape(), problem.saved_shape);
    detail::require_distinct(kName, queue, "loss and saved", layout_of(loss), layout_of(*saved));
  }

  const bool reduces = options.reduction != Reduction::none;
  std::optional<TemporaryTensor<Real>> own_losses, own_saved;
  const TensorView<Real> losses =
      with_rank(reduces ? own_losses.emplace(queue, labels.shape()) : loss, 2);
  const TensorView<Real> kept =
      with_rank(saved ? *saved : own_saved.emplace(queue, problem.saved_shape), 3);
  const Features features{options};
  detail::kernel_with<loss_kernel<T>>(features)(
      queue, with_rank(logits, 3), with_rank(labels, 2), losses, kept, problem.class_weights,
      options.shift, options.ignore_index, options.label_smoothing, options.z_loss);
  if (reduces)
    detail::kernel_with<total_loss_kernel<Real>>(features)(
        queue, losses, kept, with_rank(labels, 2), loss, options.shift, options.ignore_index,
        logits.shape().back());
}

template <FloatElement T>
void cross_entropy_backward(const Queue& queue, const TensorView<T>& logits,
                            const TensorView<INT64>& labels, const TensorView<accum_t<T>>& saved,
                            const TensorView<accum_t<T>>& grad_loss,
                            const TensorView<T>& grad_logits,
                            const CrossEntropyOptions<accum_t<T>>& options) {
  using Real = accum_t<T>;
  constexpr std::string_view kName = "cross_entropy_backward";
  const Problem<Real> problem{kName, queue, logits.shape(), labels, options};
  detail::require_shape(kName, queue, "saved", saved.shape(), problem.saved_shape);
  detail::require_shape(kName, queue, "grad_loss", grad_loss.shape(), problem.loss_shape);
  detail::require_shape(kName, queue, "grad_logits", grad_logits.shape(), logits.shape());

  detail::Layout grad_losses = detail::with_rank(layout_of(grad_loss), 2);
  if (options.reduction != Reduction::none) {
    grad_losses.shape = with_rank(labels, 2).shape();
    grad_losses.strides = {0, 0};
  }
  detail::kernel_with<gradient_kernel<T>>(Features{options})(
      queue, with_rank(logits, 3), with_rank(labels, 2), with_rank(saved, 3),
      TensorView<Real>{grad_losses}, with_rank(grad_logits, 3), problem.class_weights,
      options.shift, options.ignore_index, options.label_smoothing);
}

PTO_FOR_FLOAT_TYPES(cross_entropy);
PTO_FOR_FLOAT_TYPES(cross_entropy_backward);

}  // namespace pto::kernels
