#include <pto/kernels/support/loss_derivatives.hpp>
#include <pto/kernels/support/loss_support.hpp>

namespace pto::detail {
namespace labelled {
namespace {

struct NamedFeatures {
  std::string_view function;
  Features features;

  friend bool operator==(const NamedFeatures&, const NamedFeatures&) = default;
};

/// One counted position's loss, as a function of its logits.
template <class Real>
struct PositionLoss {
  using Row = Tile<1, V, Real>;

  Features features;
  Target<Real> target;
  Index label;
  Scalar<Real> z, softcap;

  [[nodiscard]] Position<Real> at(const Row& x) const {
    Position<Real> position;
    position.compute(features, capped(features, x, softcap),
                     capped(features, read(x, {0, label}), softcap), target, z);
    return position;
  }

  Scalar<Real> operator()(const Row& x) const { return at(x).loss; }
};

template <class T, class Tangent, class Gradient>
auto derivatives_kernel(const NamedFeatures& named_features) {
  using Real = accum_t<T>;
  using Row = Tile<1, V, Real>;
  using Numbers = Optional<In<Real, B, S>>;
  using Results = Optional<Out<Real, B, S>>;
  using Gradients = Optional<Out<Gradient, B, S, V>>;
  const auto body =
      [features = named_features.features](
          In<T, B, S, V> logits, Labels labels, Saved<Real> saved, In<Real, V> class_weights,
          Numbers grad_losses, Optional<In<Tangent, B, S, V>> d_logits, Numbers d_grad_losses,
          Results losses, Results z_loss_parts, Optional<Out<INT64, B, S>> predicted,
          Results d_losses, Gradients grad_logits, Gradients d_grad_logits, Index shift,
          Index ignore_index, Scalar<Real> smoothing, Scalar<Real> z, Scalar<Real> softcap) {
        const Scalar<Real> divisor =
            divisor_of<Real>(features, saved, count_checked(labels, shift, ignore_index, size(V)));
        for (auto [b, t] : grid(size(B), size(S))) {
          const auto read_or = [&](int absent, const Numbers& numbers) {
            Scalar<Real> number = absent;
            when(present(numbers), [&] { number = read(numbers, {b, t}); });
            return number;
          };
          const auto put = [&](const auto& number, const auto& out) {
            when(present(out), [&] { write(number, {b, t}, out); });
          };
          const auto put_row = [&](const Row& row, const Gradients& out) {
            when(present(out), [&] { store(cast<Gradient>(row), {b, t, 0}, out); });
          };
          const auto clear = [&] {
            for (const Results* out : {&losses, &z_loss_parts, &d_losses})
              put(Scalar<Real>{0}, *out);
            put(Index{-1}, predicted);
            for (const Gradients* out : {&grad_logits, &d_grad_logits})
              put_row(zeros<1, V, Real>(), *out);
          };

          const Index label = read(labels, {b, t + shift}, ignore_index);
          when(label == ignore_index, clear, [&] {
            const PositionLoss<Real> loss{
                features, {features, class_weights, label, smoothing}, label, z, softcap};
            const auto backward = [&](const Row& x, const Scalar<Real>& upstream) {
              return std::get<1>(ad::vjp(loss, x, upstream / divisor));
            };
            const Row x = load_position<Real>(logits, b, t);
            Row along = zeros<1, V, Real>();
            when(present(d_logits), [&] { along = load_position<Real, Tangent>(d_logits, b, t); });
            const Scalar<Real> upstream = read_or(1, grad_losses);
            const Scalar<Real> along_upstream = read_or(0, d_grad_losses);

            const Position<Real> position = loss.at(x);
            const Index best = cast<INT64>(item(row_argmax(x)));
            const Scalar<Real> slope = std::get<1>(ad::jvp(loss, x, along));
            const auto [gradient, curvature] =
                ad::jvp(backward, std::tie(x, upstream), std::tie(along, along_upstream));
            put_row(gradient, grad_logits);
            put_row(curvature, d_grad_logits);
            put(position.loss, losses);
            put(position.z_loss_part, z_loss_parts);
            put(best, predicted);
            put(slope, d_losses);
          });
        }
      };
  return named(
      kernel(named_features.function, body),
      {"logits", "labels", "saved", "class_weights", "grad_loss", "d_logits", "d_grad_loss", "loss",
       "z_loss_part", "predicted", "d_loss", "grad_logits", "d_grad_logits"});
}

}  // namespace
}  // namespace labelled

template <class T, class Tangent, class Gradient>
void derive_loss(std::string_view function, const Queue& queue,
                 const LossOperands<T, Tangent, Gradient>& given,
                 const kernels::CrossEntropyOptions<accum_t<T>>& options) {
  using Real = accum_t<T>;
  const Dimensions& shape = given.logits.shape();
  const labelled::Problem<Real> problem{function, queue, shape, given.labels, options};
  require_shape(function, queue, "saved", given.saved, problem.saved_shape);
  require_shape(function, queue, "grad_loss", given.grad_loss, problem.loss_shape);
  require_shape(function, queue, "d_logits", given.d_logits, shape);
  require_shape(function, queue, "d_grad_loss", given.d_grad_loss, problem.loss_shape);
  require_shape(function, queue, "d_grad_logits", given.d_grad_logits, shape);
  if (given.d_loss)
    require_output(function, queue, "d_loss", layout_of(*given.d_loss), problem.loss_shape);

  const auto for_each = [&](const std::optional<TensorView<Real>>& view) {
    return view ? std::optional{labelled::for_each_position(*view, given.labels, options.reduction)}
                : std::nullopt;
  };
  const TensorView<Real> saved = given.saved.value_or(unused<Real>(queue, problem.saved_shape));
  const labelled::Reducing<Real> losses{queue, given.loss, given.labels, options};
  const labelled::Reducing<Real> parts{queue, given.loss ? options.z_loss_part : std::nullopt,
                                       given.labels, options};
  const labelled::Reducing<Real> d_losses{queue, given.d_loss, given.labels, options};
  kernel_with<labelled::derivatives_kernel<T, Tangent, Gradient>>(
      labelled::NamedFeatures{function, labelled::Features{options}})(
      queue, with_rank(given.logits, 3), with_rank(given.labels, 2), with_rank(saved, 3),
      problem.class_weights, for_each(given.grad_loss), with_rank(given.d_logits, 3),
      for_each(given.d_grad_loss), losses.positions(), parts.positions(),
      given.loss ? with_rank(options.predicted, 2) : std::nullopt, d_losses.positions(),
      with_rank(given.grad_logits, 3), with_rank(given.d_grad_logits, 3), options.shift,
      options.ignore_index, options.label_smoothing, options.z_loss, options.softcap.value_or(1));
  for (const auto* each : {&losses, &parts, &d_losses}) each->finish(saved, shape.back());
}

#define PTO_INSTANTIATE(...) template decltype(derive_loss<__VA_ARGS__>) derive_loss<__VA_ARGS__>
PTO_INSTANTIATE(FP64, FP64, FP64);
PTO_INSTANTIATE(FP32, FP32, FP32);
PTO_INSTANTIATE(FP16, FP16, FP16);
PTO_INSTANTIATE(BF16, BF16, BF16);
PTO_INSTANTIATE(FP16, FP32, FP16);
PTO_INSTANTIATE(BF16, FP32, BF16);
// Unrounded logits, whose gradients go into products of 16 bits.
PTO_INSTANTIATE(FP32, FP32, FP16);
PTO_INSTANTIATE(FP32, FP32, BF16);
#undef PTO_INSTANTIATE

}  // namespace pto::detail
