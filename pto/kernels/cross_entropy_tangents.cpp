// The tangents of the cross-entropy and of its backward pass, both derived from the loss.
#include <pto/kernels/support/instantiate.hpp>
#include <pto/kernels/support/loss_support.hpp>
#include <pto/temporary.hpp>

namespace pto::kernels {
namespace {

using namespace detail::labelled;
using detail::with_rank;

template <class Real>
auto loss_of_logits(const Features& features, const Target<Real>& target, const Index& label,
                    const Scalar<Real>& z) {
  return [&](const Tile<1, V, Real>& x) {
    Position<Real> position;
    position.compute(features, x, read(x, {0, label}), target, z);
    return position.loss;
  };
}

template <class T>
Tile<1, V, accum_t<T>> load_position(const In<T, B, S, V>& tensor, const Index& b, const Index& t) {
  return cast<accum_t<T>>(load<1, V>(tensor, {b, t, 0}));
}

template <class T>
auto tangent_kernel(const Features& features) {
  using Real = accum_t<T>;
  const auto body = [features](In<T, B, S, V> logits, Labels labels, In<T, B, S, V> d_logits,
                               Out<Real, B, S> d_losses, In<Real, V> class_weights, Index shift,
                               Index ignore_index, Scalar<Real> smoothing, Scalar<Real> z) {
    count_checked(labels, shift, ignore_index, size(V));
    for (auto [b, t] : grid(size(B), size(S))) {
      const Index label = read(labels, {b, t + shift}, ignore_index);
      Scalar<Real> slope = 0;
      when(label != ignore_index, [&] {
        const Target<Real> target{features, class_weights, label, smoothing};
        slope = std::get<1>(ad::jvp(loss_of_logits(features, target, label, z),
                                    load_position(logits, b, t), load_position(d_logits, b, t)));
      });
      write(slope, {b, t}, d_losses);
    }
  };
  return detail::named(kernel("cross_entropy_jvp", body),
                       {"logits", "labels", "d_logits", "d_loss", "class_weights"});
}

template <class T>
auto backward_tangent_kernel(const Features& features) {
  using Real = accum_t<T>;
  using Row = Tile<1, V, Real>;
  const auto body = [features](In<T, B, S, V> logits, Labels labels, Saved<Real> saved,
                               In<Real, B, S> grad_losses, Optional<In<T, B, S, V>> d_logits,
                               Optional<In<Real, B, S>> d_grad_losses,
                               Out<T, B, S, V> d_grad_logits, In<Real, V> class_weights,
                               Index shift, Index ignore_index, Scalar<Real> smoothing,
                               Scalar<Real> z) {
    const Scalar<Real> divisor =
        divisor_of<Real>(features, saved, count_checked(labels, shift, ignore_index, size(V)));
    for (auto [b, t] : grid(size(B), size(S))) {
      const Index label = read(labels, {b, t + shift}, ignore_index);
      const auto clear = [&] { store(zeros<1, V, T>(), {b, t, 0}, d_grad_logits); };
      const auto differentiate = [&] {
        const Target<Real> target{features, class_weights, label, smoothing};
        const auto backward = [&](const Row& x, const Scalar<Real>& upstream) {
          return std::get<1>(
              ad::vjp(loss_of_logits(features, target, label, z), x, upstream / divisor));
        };
        Row along = zeros<1, V, Real>();
        Scalar<Real> along_upstream = 0;
        when(present(d_logits), [&] { along = load_position<T>(d_logits, b, t); });
        when(present(d_grad_losses), [&] { along_upstream = read(d_grad_losses, {b, t}); });
        store(cast<T>(std::get<1>(ad::jvp(
                  backward, std::tuple{load_position(logits, b, t), read(grad_losses, {b, t})},
                  std::tie(along, along_upstream)))),
              {b, t, 0}, d_grad_logits);
      };
      when(label == ignore_index, clear, differentiate);
    }
  };
  return detail::named(kernel("cross_entropy_backward_jvp", body),
                       {"logits", "labels", "saved", "grad_loss", "d_logits", "d_grad_loss",
                        "d_grad_logits", "class_weights"});
}

}  // namespace

template <FloatElement T>
void cross_entropy_jvp(const Queue& queue, const TensorView<T>& logits,
                       const TensorView<INT64>& labels, const TensorView<accum_t<T>>& saved,
                       const TensorView<T>& d_logits, const TensorView<accum_t<T>>& d_loss,
                       const CrossEntropyOptions<accum_t<T>>& options) {
  using Real = accum_t<T>;
  constexpr std::string_view kName = "cross_entropy_jvp";
  const Problem<Real> problem{kName, queue, logits.shape(), labels, options};
  detail::require_shape(kName, queue, "saved", saved, problem.saved_shape);
  detail::require_device(kName, queue, "saved", saved.device());
  detail::require_shape(kName, queue, "d_logits", d_logits, logits.shape());
  detail::require_output(kName, queue, "d_loss", layout_of(d_loss), problem.loss_shape);

  const bool reduces = options.reduction != Reduction::none;
  std::optional<TemporaryTensor<Real>> own;
  const TensorView<Real> d_losses =
      with_rank(reduces ? own.emplace(queue, labels.shape()) : d_loss, 2);
  const Features features{options};
  detail::kernel_with<tangent_kernel<T>>(features)(
      queue, with_rank(logits, 3), with_rank(labels, 2), with_rank(d_logits, 3), d_losses,
      problem.class_weights, options.shift, options.ignore_index, options.label_smoothing,
      options.z_loss);
  if (reduces)
    detail::kernel_with<total_loss_kernel<Real>>(features)(
        queue, d_losses, with_rank(saved, 3), with_rank(labels, 2), d_loss, options.shift,
        options.ignore_index, logits.shape().back());
}

template <FloatElement T>
void cross_entropy_backward_jvp(
    const Queue& queue, const TensorView<T>& logits, const TensorView<INT64>& labels,
    const TensorView<accum_t<T>>& saved, const TensorView<accum_t<T>>& grad_loss,
    const OptionalView<T>& d_logits, const OptionalView<accum_t<T>>& d_grad_loss,
    const TensorView<T>& d_grad_logits, const CrossEntropyOptions<accum_t<T>>& options) {
  using Real = accum_t<T>;
  constexpr std::string_view kName = "cross_entropy_backward_jvp";
  const Problem<Real> problem{kName, queue, logits.shape(), labels, options};
  detail::require_shape(kName, queue, "saved", saved, problem.saved_shape);
  detail::require_shape(kName, queue, "grad_loss", grad_loss, problem.loss_shape);
  detail::require_shape(kName, queue, "d_logits", d_logits, logits.shape());
  detail::require_shape(kName, queue, "d_grad_loss", d_grad_loss, problem.loss_shape);
  detail::require_shape(kName, queue, "d_grad_logits", d_grad_logits, logits.shape());

  OptionalView<T> along;
  OptionalView<Real> along_upstream;
  if (d_logits) along = with_rank(*d_logits, 3);
  if (d_grad_loss) along_upstream = for_each_position(*d_grad_loss, labels, options.reduction);
  detail::kernel_with<backward_tangent_kernel<T>>(Features{options})(
      queue, with_rank(logits, 3), with_rank(labels, 2), with_rank(saved, 3),
      for_each_position(grad_loss, labels, options.reduction), along, along_upstream,
      with_rank(d_grad_logits, 3), problem.class_weights, options.shift, options.ignore_index,
      options.label_smoothing, options.z_loss);
}

PTO_FOR_FLOAT_TYPES(cross_entropy_jvp);
PTO_FOR_FLOAT_TYPES(cross_entropy_backward_jvp);

}  // namespace pto::kernels
