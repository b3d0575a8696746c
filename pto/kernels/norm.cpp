#include <pto/kernels/support/instantiate.hpp>
#include <pto/kernels/support/norm_support.hpp>

namespace pto::kernels {
namespace {

using namespace detail::rows;

template <class T, class W>
auto norm_kernel(const NormFeatures& features) {
  using Real = accum_t<T>;
  const auto body = [features](RowsIn<T> x, Optional<RowsIn<T>> residual, Optional<In<W, V>> weight,
                               Optional<In<W, V>> bias, Optional<RowsOut<T>> sum, RowsOut<T> out,
                               Scalar<Real> epsilon) {
    for (Index number : grid(Row::count(features.is_flat))) {
      const Row row{number, features.is_flat};
      Wide<T> input = row.load(x);
      when(present(residual), [&] {
        input = cast<Real>(cast<T>(input + row.load(residual)));
        row.store(input, sum);
      });
      const Spread<Real> spread{input, features.centres};
      Normalisation<Real> norm{spread, epsilon};
      if (features.centres)
        when(!spread.has_sound_variance(), [&] { norm = {spread.recentred(), epsilon}; });
      Wide<T> y = norm.of(input);
      when(present(weight) & present(bias),
           [&] { y = fma(y, load_vector(weight), load_vector(bias)); });
      when(present(weight) & !present(bias), [&] { y *= load_vector(weight); });
      when(present(bias) & !present(weight), [&] { y += load_vector(bias); });
      row.store(y, out);
    }
  };
  return detail::named(kernel(features.name, body),
                       {"x", "residual", "weight", "bias", "sum", "out"});
}

template <class T, class W>
struct Operands {
  TensorView<T> x;
  OptionalView<T> residual = std::nullopt;
  OptionalView<W> weight = std::nullopt;
  OptionalView<W> bias = std::nullopt;
  OptionalView<T> sum = std::nullopt;
  TensorView<T> out;
};

template <class T, class W>
void normalise(NormFeatures features, const Queue& queue, const Operands<T, W>& given,
               const NormOptions& options) {
  const std::string_view name = features.name;
  const Dimensions& shape = given.x.shape();
  detail::require_shape(name, queue, "residual", given.residual, shape);
  detail::require_shape(name, queue, "weight", given.weight, {shape.back()});
  detail::require_shape(name, queue, "bias", given.bias, {shape.back()});
  detail::require_shape(name, queue, "sum", given.sum, shape);
  detail::require_shape(name, queue, "out", given.out.shape(), shape);
  if (given.sum)
    detail::require_distinct(name, queue, "sum and out", layout_of(*given.sum),
                             layout_of(given.out));
  const double epsilon = checked_epsilon<accum_t<T>>(name, queue, options.epsilon);

  const Folding fold{given.x, given.residual, given.sum, given.out};
  features.is_flat = fold.is_flat();
  detail::kernel_with<norm_kernel<T, W>>(features)(queue, fold(given.x), fold(given.residual),
                                                   given.weight, given.bias, fold(given.sum),
                                                   fold(given.out), epsilon);
}

}  // namespace

template <FloatElement T, detail::SameOrWide<T> W>
void rms_norm(const Queue& queue, const TensorView<T>& x, const OptionalView<W>& weight,
              const TensorView<T>& out, const NormOptions& options) {
  normalise<T, W>({"rms_norm"}, queue, {.x = x, .weight = weight, .out = out}, options);
}

template <FloatElement T, detail::SameOrWide<T> W>
void add_rms_norm(const Queue& queue, const TensorView<T>& x, const TensorView<T>& residual,
                  const OptionalView<W>& weight, const TensorView<T>& sum, const TensorView<T>& out,
                  const NormOptions& options) {
  normalise<T, W>({"add_rms_norm"}, queue,
                  {.x = x, .residual = residual, .weight = weight, .sum = sum, .out = out},
                  options);
}

template <FloatElement T, detail::SameOrWide<T> W>
void layer_norm(const Queue& queue, const TensorView<T>& x, const OptionalView<W>& weight,
                const OptionalView<W>& bias, const TensorView<T>& out, const NormOptions& options) {
  normalise<T, W>({.name = "layer_norm", .centres = true}, queue,
                  {.x = x, .weight = weight, .bias = bias, .out = out}, options);
}

PTO_FOR_MIXED_FLOAT_TYPES(rms_norm);
PTO_FOR_MIXED_FLOAT_TYPES(add_rms_norm);
PTO_FOR_MIXED_FLOAT_TYPES(layer_norm);

}  // namespace pto::kernels
