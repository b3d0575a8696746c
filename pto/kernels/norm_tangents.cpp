// The tangents of the norms and of their backward passes, all derived from the forward formula.
#include <pto/kernels/support/instantiate.hpp>
#include <pto/kernels/support/norm_support.hpp>

namespace pto::kernels {
namespace {

using namespace detail::rows;

template <class T>
using RowsTangent = Optional<RowsIn<T>>;
template <class T>
using Vector = Optional<In<T, V>>;

template <class T>
auto weighted_norm(const NormFeatures& features, const Scalar<accum_t<T>>& epsilon) {
  return [&](const Wide<T>& x, const Wide<T>& weight) -> Wide<T> {
    const Spread<accum_t<T>> spread{x, features.centres};
    return Normalisation<accum_t<T>>{spread.recentred(), epsilon}.of(x) * weight;
  };
}

template <class T, class W>
auto tangent_kernel(const NormFeatures& features) {
  const auto body = [features](RowsIn<T> x, Vector<W> weight, RowsTangent<T> d_x,
                               RowsTangent<T> d_residual, Vector<W> d_weight, Vector<W> d_bias,
                               Optional<RowsOut<T>> d_sum, RowsOut<T> d_out,
                               Scalar<accum_t<T>> epsilon) {
    for (Index number : grid(Row::count(features.is_flat))) {
      const Row row{number, features.is_flat};
      Wide<T> along = row.load_tangent<T>(d_x);
      when(present(d_residual), [&] { along += row.load(d_residual); });
      Wide<T> dy = std::get<1>(ad::jvp(weighted_norm<T>(features, epsilon),
                                       std::tuple{row.load(x), load_vector_or<W>(1, weight)},
                                       std::tuple{along, load_vector_or<W>(0, d_weight)}));
      when(present(d_bias), [&] { dy += load_vector(d_bias); });
      when(present(d_sum), [&] { row.store(along, d_sum); });
      row.store(dy, d_out);
    }
  };
  return detail::named(kernel(features.name, body), {"x", "weight", "d_x", "d_residual", "d_weight",
                                                     "d_bias", "d_sum", "d_out"});
}

template <class T, class W>
auto backward_tangent_kernel(const NormFeatures& features) {
  const auto body = [features](RowsIn<T> x, Vector<W> weight, RowsIn<T> grad_out,
                               RowsTangent<T> d_x, Vector<W> d_weight, RowsTangent<T> d_grad_sum,
                               RowsTangent<T> d_grad_out, RowsOut<T> d_grad_x,
                               Optional<Out<W, V>> d_grad_weight, Optional<Out<W, V>> d_grad_bias,
                               Scalar<accum_t<T>> epsilon) {
    const auto backward = [&](const Wide<T>& at, const Wide<T>& scale, const Wide<T>& dy) {
      return std::get<1>(ad::vjp(weighted_norm<T>(features, epsilon), std::tie(at, scale), dy));
    };
    for (Index number : grid(Row::count(features.is_flat))) {
      const Row row{number, features.is_flat};
      const Wide<T> along_dy = row.load_tangent<T>(d_grad_out);
      auto slopes = std::get<1>(ad::jvp(
          backward, std::tuple{row.load(x), load_vector_or<W>(1, weight), row.load(grad_out)},
          std::tuple{row.load_tangent<T>(d_x), load_vector_or<W>(0, d_weight), along_dy}));
      when(present(d_grad_sum), [&] { std::get<0>(slopes) += row.load(d_grad_sum); });
      row.store(std::get<0>(slopes), d_grad_x);
      when(present(d_grad_weight), [&] { grid_sum(std::get<1>(slopes), {0}, d_grad_weight); });
      when(present(d_grad_bias), [&] { grid_sum(along_dy, {0}, d_grad_bias); });
    }
  };
  return detail::named(kernel(features.name, body),
                       {"x", "weight", "grad_out", "d_x", "d_weight", "d_grad_sum", "d_grad_out",
                        "d_grad_x", "d_grad_weight", "d_grad_bias"});
}

template <class T, class W>
struct TangentOperands {
  TensorView<T> x;
  OptionalView<W> weight;
  OptionalView<T> d_x;
  OptionalView<T> d_residual = std::nullopt;
  OptionalView<W> d_weight;
  OptionalView<W> d_bias = std::nullopt;
  OptionalView<T> d_sum = std::nullopt;
  TensorView<T> d_out;
};

template <class T, class W>
struct BackwardTangentOperands {
  TensorView<T> x;
  OptionalView<W> weight;
  TensorView<T> grad_out;
  OptionalView<T> d_x;
  OptionalView<W> d_weight;
  OptionalView<T> d_grad_sum = std::nullopt;
  OptionalView<T> d_grad_out;
  TensorView<T> d_grad_x;
  OptionalView<W> d_grad_weight;
  OptionalView<W> d_grad_bias = std::nullopt;
};

template <class T>
using NamedViews = std::initializer_list<std::pair<std::string_view, OptionalView<T>>>;

template <class T, class W>
void require_shapes(std::string_view name, const Queue& queue, const Dimensions& shape,
                    NamedViews<T> rows, NamedViews<W> vectors) {
  for (const auto& [argument, view] : rows)
    detail::require_shape(name, queue, argument, view, shape);
  for (const auto& [argument, view] : vectors)
    detail::require_shape(name, queue, argument, view, {shape.back()});
}

template <class T, class W>
void tangent(NormFeatures features, const Queue& queue, const TangentOperands<T, W>& given,
             const NormOptions& options) {
  require_shapes<T, W>(
      features.name, queue, given.x.shape(),
      {{"d_x", given.d_x},
       {"d_residual", given.d_residual},
       {"d_sum", given.d_sum},
       {"d_out", given.d_out}},
      {{"weight", given.weight}, {"d_weight", given.d_weight}, {"d_bias", given.d_bias}});
  if (given.d_sum)
    detail::require_distinct(features.name, queue, "d_sum and d_out", layout_of(*given.d_sum),
                             layout_of(given.d_out));
  const double epsilon = checked_epsilon<accum_t<T>>(features.name, queue, options.epsilon);

  const Folding fold{given.x, given.d_x, given.d_residual, given.d_sum, given.d_out};
  features.is_flat = fold.is_flat();
  detail::kernel_with<tangent_kernel<T, W>>(features)(
      queue, fold(given.x), given.weight, fold(given.d_x), fold(given.d_residual), given.d_weight,
      given.d_bias, fold(given.d_sum), fold(given.d_out), epsilon);
}

template <class T, class W>
void backward_tangent(NormFeatures features, const Queue& queue,
                      const BackwardTangentOperands<T, W>& given, const NormOptions& options) {
  require_shapes<T, W>(features.name, queue, given.x.shape(),
                       {{"grad_out", given.grad_out},
                        {"d_x", given.d_x},
                        {"d_grad_sum", given.d_grad_sum},
                        {"d_grad_out", given.d_grad_out},
                        {"d_grad_x", given.d_grad_x}},
                       {{"weight", given.weight},
                        {"d_weight", given.d_weight},
                        {"d_grad_weight", given.d_grad_weight},
                        {"d_grad_bias", given.d_grad_bias}});
  if (given.d_grad_weight && given.d_grad_bias)
    detail::require_distinct(features.name, queue, "d_grad_weight and d_grad_bias",
                             layout_of(*given.d_grad_weight), layout_of(*given.d_grad_bias));
  const double epsilon = checked_epsilon<accum_t<T>>(features.name, queue, options.epsilon);

  const Folding fold{given.x,          given.grad_out,   given.d_x,
                     given.d_grad_sum, given.d_grad_out, given.d_grad_x};
  features.is_flat = fold.is_flat();
  detail::kernel_with<backward_tangent_kernel<T, W>>(features)(
      queue, fold(given.x), given.weight, fold(given.grad_out), fold(given.d_x), given.d_weight,
      fold(given.d_grad_sum), fold(given.d_grad_out), fold(given.d_grad_x), given.d_grad_weight,
      given.d_grad_bias, epsilon);
}

}  // namespace

template <FloatElement T, detail::SameOrWide<T> W>
void rms_norm_jvp(const Queue& queue, const TensorView<T>& x, const OptionalView<W>& weight,
                  const OptionalView<T>& d_x, const OptionalView<W>& d_weight,
                  const TensorView<T>& d_out, const NormOptions& options) {
  tangent<T, W>({.name = "rms_norm_jvp"}, queue,
                {.x = x, .weight = weight, .d_x = d_x, .d_weight = d_weight, .d_out = d_out},
                options);
}

template <FloatElement T, detail::SameOrWide<T> W>
void rms_norm_backward_jvp(const Queue& queue, const TensorView<T>& x,
                           const OptionalView<W>& weight, const TensorView<T>& grad_out,
                           const OptionalView<T>& d_x, const OptionalView<W>& d_weight,
                           const OptionalView<T>& d_grad_out, const TensorView<T>& d_grad_x,
                           const OptionalView<W>& d_grad_weight, const NormOptions& options) {
  backward_tangent<T, W>({.name = "rms_norm_backward_jvp"}, queue,
                         {.x = x,
                          .weight = weight,
                          .grad_out = grad_out,
                          .d_x = d_x,
                          .d_weight = d_weight,
                          .d_grad_out = d_grad_out,
                          .d_grad_x = d_grad_x,
                          .d_grad_weight = d_grad_weight},
                         options);
}

template <FloatElement T, detail::SameOrWide<T> W>
void add_rms_norm_jvp(const Queue& queue, const TensorView<T>& sum, const OptionalView<W>& weight,
                      const OptionalView<T>& d_x, const OptionalView<T>& d_residual,
                      const OptionalView<W>& d_weight, const TensorView<T>& d_sum,
                      const TensorView<T>& d_out, const NormOptions& options) {
  tangent<T, W>({.name = "add_rms_norm_jvp"}, queue,
                {.x = sum,
                 .weight = weight,
                 .d_x = d_x,
                 .d_residual = d_residual,
                 .d_weight = d_weight,
                 .d_sum = d_sum,
                 .d_out = d_out},
                options);
}

template <FloatElement T, detail::SameOrWide<T> W>
void add_rms_norm_backward_jvp(const Queue& queue, const TensorView<T>& sum,
                               const OptionalView<W>& weight, const TensorView<T>& grad_out,
                               const OptionalView<T>& d_sum, const OptionalView<W>& d_weight,
                               const OptionalView<T>& d_grad_sum, const OptionalView<T>& d_grad_out,
                               const TensorView<T>& d_grad_x, const OptionalView<W>& d_grad_weight,
                               const NormOptions& options) {
  backward_tangent<T, W>({.name = "add_rms_norm_backward_jvp"}, queue,
                         {.x = sum,
                          .weight = weight,
                          .grad_out = grad_out,
                          .d_x = d_sum,
                          .d_weight = d_weight,
                          .d_grad_sum = d_grad_sum,
                          .d_grad_out = d_grad_out,
                          .d_grad_x = d_grad_x,
                          .d_grad_weight = d_grad_weight},
                         options);
}

template <FloatElement T, detail::SameOrWide<T> W>
void layer_norm_jvp(const Queue& queue, const TensorView<T>& x, const OptionalView<W>& weight,
                    const OptionalView<T>& d_x, const OptionalView<W>& d_weight,
                    const OptionalView<W>& d_bias, const TensorView<T>& d_out,
                    const NormOptions& options) {
  tangent<T, W>({.name = "layer_norm_jvp", .centres = true}, queue,
                {.x = x,
                 .weight = weight,
                 .d_x = d_x,
                 .d_weight = d_weight,
                 .d_bias = d_bias,
                 .d_out = d_out},
                options);
}

template <FloatElement T, detail::SameOrWide<T> W>
void layer_norm_backward_jvp(const Queue& queue, const TensorView<T>& x,
                             const OptionalView<W>& weight, const TensorView<T>& grad_out,
                             const OptionalView<T>& d_x, const OptionalView<W>& d_weight,
                             const OptionalView<T>& d_grad_out, const TensorView<T>& d_grad_x,
                             const OptionalView<W>& d_grad_weight,
                             const OptionalView<W>& d_grad_bias, const NormOptions& options) {
  backward_tangent<T, W>({.name = "layer_norm_backward_jvp", .centres = true}, queue,
                         {.x = x,
                          .weight = weight,
                          .grad_out = grad_out,
                          .d_x = d_x,
                          .d_weight = d_weight,
                          .d_grad_out = d_grad_out,
                          .d_grad_x = d_grad_x,
                          .d_grad_weight = d_grad_weight,
                          .d_grad_bias = d_grad_bias},
                         options);
}

PTO_FOR_MIXED_FLOAT_TYPES(rms_norm_jvp);
PTO_FOR_MIXED_FLOAT_TYPES(rms_norm_backward_jvp);
PTO_FOR_MIXED_FLOAT_TYPES(add_rms_norm_jvp);
PTO_FOR_MIXED_FLOAT_TYPES(add_rms_norm_backward_jvp);
PTO_FOR_MIXED_FLOAT_TYPES(layer_norm_jvp);
PTO_FOR_MIXED_FLOAT_TYPES(layer_norm_backward_jvp);

}  // namespace pto::kernels
