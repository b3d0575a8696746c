#include <pto/kernels/cross_entropy.hpp>
#include <pto/kernels/support/instantiate.hpp>
#include <pto/kernels/support/loss_derivatives.hpp>
#include <pto/kernels/support/loss_support.hpp>
#include <pto/temporary.hpp>

namespace pto::kernels {
namespace {

using namespace detail::labelled;
using detail::with_rank;

template <class T>
auto loss_kernel(const Features& features) {
  using Real = accum_t<T>;
  const auto body = [features](In<T, B, S, V> logits, Labels labels, Out<Real, B, S> losses,
                               Out<Real, B, S, kCrossEntropySaved> saved, In<Real, V> class_weights,
                               Optional<Out<Real, B, S>> z_loss_parts,
                               Optional<Out<INT64, B, S>> predicted, Index shift,
                               Index ignore_index, Scalar<Real> smoothing, Scalar<Real> z,
                               Scalar<Real> softcap) {
    count_checked(labels, shift, ignore_index, size(V));
    for (auto [b, t] : grid(size(B), size(S))) {
      const Index label = read(labels, {b, t + shift}, ignore_index);
      Position<Real> position;
      Index best = -1;
      when(label != ignore_index, [&] {
        const Tile<1, V, Real> x = load_position<Real>(logits, b, t);
        position.compute(
            features, capped(features, x, softcap),
            capped<Scalar<Real>>(features, cast<Real>(read(logits, {b, t, label})), softcap),
            {features, class_weights, label, smoothing}, z);
        when(present(predicted), [&] { best = cast<INT64>(item(row_argmax(x))); });
      });
      write(position.loss, {b, t}, losses);
      for (int k = 0; k < kCrossEntropySaved; ++k) write(position.saved[k], {b, t, k}, saved);
      when(present(z_loss_parts), [&] { write(position.z_loss_part, {b, t}, z_loss_parts); });
      when(present(predicted), [&] { write(best, {b, t}, predicted); });
    }
  };
  return detail::named(
      kernel("cross_entropy", body),
      {"logits", "labels", "loss", "saved", "class_weights", "z_loss_part", "predicted"});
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
                               Scalar<Real> smoothing, Scalar<Real> softcap) {
    const Scalar<Real> divisor =
        divisor_of<Real>(features, saved, count_checked(labels, shift, ignore_index, size(V)));
    for (auto [b, t] : grid(size(B), size(S))) {
      const Index label = read(labels, {b, t + shift}, ignore_index);
      Position<Real> position;
      for (int k = 0; k < kCrossEntropySaved; ++k) position.saved[k] = read(saved, {b, t, k});
      const Scalar<Real> upstream = read(grad_losses, {b, t}) / divisor;

      const auto clear = [&] { store(zeros<1, V, T>(), {b, t, 0}, grad_logits); };
      const auto differentiate = [&] {
        const Tile<1, V, Real> x = load_position<Real>(logits, b, t);
        const auto cap = [&](const Tile<1, V, Real>& row) {
          return capped(features, row, softcap);
        };
        const Tile<1, V, Real> after_cap =
            gradient_of<Real>(features, cap(x), position, label,
                              {features, class_weights, label, smoothing}, upstream);
        store(cast<T>(std::get<1>(ad::vjp(cap, x, after_cap))), {b, t, 0}, grad_logits);
      };
      when(label == ignore_index, clear, differentiate);
    }
  };
  return detail::named(kernel("cross_entropy_backward", body),
                       {"logits", "labels", "saved", "grad_loss", "grad_logits", "class_weights"});
}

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
  if (const auto& part = options.z_loss_part) {
    detail::require_output(kName, queue, "z_loss_part", layout_of(*part), problem.loss_shape);
    detail::require_distinct(kName, queue, "loss and z_loss_part", layout_of(loss),
                             layout_of(*part));
  }
  detail::require_shape(kName, queue, "predicted", options.predicted, labels.shape());
  if (options.predicted)
    detail::require_distinct(kName, queue, "labels and predicted", layout_of(labels),
                             layout_of(*options.predicted));

  std::optional<TemporaryTensor<Real>> own_saved;
  const TensorView<Real> kept =
      with_rank(saved ? *saved : own_saved.emplace(queue, problem.saved_shape), 3);
  const Reducing<Real> losses{queue, loss, labels, options};
  const Reducing<Real> z_loss_parts{queue, options.z_loss_part, labels, options};
  detail::kernel_with<loss_kernel<T>>(Features{options})(
      queue, with_rank(logits, 3), with_rank(labels, 2), losses.positions().value(), kept,
      problem.class_weights, z_loss_parts.positions(), with_rank(options.predicted, 2),
      options.shift, options.ignore_index, options.label_smoothing, options.z_loss,
      options.softcap.value_or(1));
  losses.finish(kept, logits.shape().back());
  z_loss_parts.finish(kept, logits.shape().back());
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

  detail::kernel_with<gradient_kernel<T>>(Features{options})(
      queue, with_rank(logits, 3), with_rank(labels, 2), with_rank(saved, 3),
      for_each_position(grad_loss, labels, options.reduction), with_rank(grad_logits, 3),
      problem.class_weights, options.shift, options.ignore_index, options.label_smoothing,
      options.softcap.value_or(1));
}

template <FloatElement T, detail::SameOrWide<T> U>
void cross_entropy_jvp(const Queue& queue, const TensorView<T>& logits,
                       const TensorView<INT64>& labels, const TensorView<accum_t<T>>& saved,
                       const TensorView<U>& d_logits, const TensorView<accum_t<T>>& d_loss,
                       const CrossEntropyOptions<accum_t<T>>& options) {
  detail::derive_loss<T, U, T>(
      "cross_entropy_jvp", queue,
      {.logits = logits, .labels = labels, .saved = saved, .d_logits = d_logits, .d_loss = d_loss},
      options);
}

template <FloatElement T, detail::SameOrWide<T> U>
void cross_entropy_backward_jvp(
    const Queue& queue, const TensorView<T>& logits, const TensorView<INT64>& labels,
    const TensorView<accum_t<T>>& saved, const TensorView<accum_t<T>>& grad_loss,
    const OptionalView<U>& d_logits, const OptionalView<accum_t<T>>& d_grad_loss,
    const TensorView<T>& d_grad_logits, const CrossEntropyOptions<accum_t<T>>& options) {
  detail::derive_loss<T, U, T>("cross_entropy_backward_jvp", queue,
                               {.logits = logits,
                                .labels = labels,
                                .saved = saved,
                                .grad_loss = grad_loss,
                                .d_logits = d_logits,
                                .d_grad_loss = d_grad_loss,
                                .d_grad_logits = d_grad_logits},
                               options);
}

PTO_FOR_FLOAT_TYPES(cross_entropy);
PTO_FOR_FLOAT_TYPES(cross_entropy_backward);
PTO_FOR_MIXED_FLOAT_TYPES(cross_entropy_jvp);
PTO_FOR_MIXED_FLOAT_TYPES(cross_entropy_backward_jvp);

}  // namespace pto::kernels
