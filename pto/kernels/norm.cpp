#include <pto/kernels/instantiate.hpp>
#include <pto/kernels/norm_support.hpp>

namespace pto::kernels {
namespace {

using namespace detail::rows;

struct Features {
  std::string_view name;
  bool centres = false;
  bool has_residual = false;
  bool has_weight = false;
  bool has_bias = false;
  bool is_flat = false;

  friend auto operator<=>(const Features&, const Features&) = default;
};

template <class T>
auto norm_kernel(const Features& features) {
  using Real = accum_t<T>;
  const auto body = [features](RowsIn<T> x, RowsIn<T> residual, In<T, V> weight, In<T, V> bias,
                               RowsOut<T> sum, RowsOut<T> out, Scalar<Real> epsilon) {
    for (Index number : grid(Row::count(features.is_flat))) {
      const Row row{number, features.is_flat};
      Wide<T> input = row.load(x);
      if (features.has_residual) {
        input = cast<Real>(cast<T>(input + row.load(residual)));
        row.store(input, sum);
      }
      const Deviations<Real> deviations{input, features.centres, epsilon};
      Wide<T> y = row_expand_mul(deviations.values, deviations.inverse_rms);
      if (features.has_weight) y *= load_vector(weight);
      if (features.has_bias) y += load_vector(bias);
      row.store(y, out);
    }
  };
  return kernel(features.name, body);
}

template <class T>
struct Operands {
  TensorView<T> x;
  OptionalView<T> residual = std::nullopt;
  OptionalView<T> weight = std::nullopt;
  OptionalView<T> bias = std::nullopt;
  OptionalView<T> sum = std::nullopt;
  TensorView<T> out;
};

template <class T>
void normalise(Features features, const Queue& queue, const Operands<T>& given,
               const NormOptions& options) {
  const std::string_view name = features.name;
  const Dimensions& shape = given.x.shape();
  const TensorView<T> residual = given.residual.value_or(given.x);
  const TensorView<T> sum = given.sum.value_or(given.out);
  detail::require_shape(name, queue, "out", given.out.shape(), shape);
  detail::require_shape(name, queue, "residual", residual.shape(), shape);
  detail::require_shape(name, queue, "sum", sum.shape(), shape);
  if (given.sum)
    detail::require_distinct(name, queue, "sum and out", layout_of(sum), layout_of(given.out));
  require_epsilon(name, queue, options.epsilon);

  const Folding fold{given.x, residual, sum, given.out};
  features.has_residual = given.residual.has_value();
  features.has_weight = given.weight.has_value();
  features.has_bias = given.bias.has_value();
  features.is_flat = fold.is_flat();
  detail::kernel_with(features, &norm_kernel<T>)(
      queue, fold(given.x), fold(residual),
      checked_vector(name, queue, "weight", given.weight, shape.back()),
      checked_vector(name, queue, "bias", given.bias, shape.back()), fold(sum), fold(given.out),
      options.epsilon);
}

}  // namespace

template <FloatElement T>
void rms_norm(const Queue& queue, const TensorView<T>& x, const OptionalView<T>& weight,
              const TensorView<T>& out, const NormOptions& options) {
  normalise<T>({"rms_norm"}, queue, {.x = x, .weight = weight, .out = out}, options);
}

template <FloatElement T>
void add_rms_norm(const Queue& queue, const TensorView<T>& x, const TensorView<T>& residual,
                  const OptionalView<T>& weight, const TensorView<T>& sum, const TensorView<T>& out,
                  const NormOptions& options) {
  normalise<T>({"add_rms_norm"}, queue,
               {.x = x, .residual = residual, .weight = weight, .sum = sum, .out = out}, options);
}

template <FloatElement T>
void layer_norm(const Queue& queue, const TensorView<T>& x, const OptionalView<T>& weight,
                const OptionalView<T>& bias, const TensorView<T>& out, const NormOptions& options) {
  normalise<T>({.name = "layer_norm", .centres = true}, queue,
               {.x = x, .weight = weight, .bias = bias, .out = out}, options);
}

PTO_FOR_FLOAT_TYPES(rms_norm);
PTO_FOR_FLOAT_TYPES(add_rms_norm);
PTO_FOR_FLOAT_TYPES(layer_norm);

}  // namespace pto::kernels
