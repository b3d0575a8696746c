// One pass finds the gradient of x and those of the weight and bias. Each grid iteration takes a
// stripe of consecutive rows and keeps its own sums; a second launch adds the stripes in order.
#include <algorithm>

#include <pto/host/workspace.hpp>
#include <pto/kernels/instantiate.hpp>
#include <pto/kernels/norm_support.hpp>

namespace pto::kernels {
namespace {

using namespace detail::rows;

constexpr Dim<"stripes"> S;
/// One iteration of the second launch adds up this many.
constexpr int kColumns = 32;

/// The gradient of a row, given that of its normalised form.
template <class Real>
Wide<Real> gradient_of(const Deviations<Real>& x, const Wide<Real>& g, bool centres) {
  auto projection = mean_of<Real>(g * x.values) * x.inverse_rms * x.inverse_rms;
  Wide<Real> across = g - row_expand_mul(x.values, projection);
  if (centres) across = row_expand_sub(across, mean_of(g));
  return row_expand_mul(across, x.inverse_rms);
}

template <class T>
auto stripe_kernel(const NormFeatures& features) {
  using Real = accum_t<T>;
  using Sums = Optional<Out<Real, S, V>>;
  const auto body = [features](RowsIn<T> x, Optional<In<T, V>> weight, Optional<RowsIn<T>> grad_sum,
                               RowsIn<T> grad_out, RowsOut<T> grad_x, Sums weight_sums,
                               Sums bias_sums, Index stripes, Index stripe_rows,
                               Scalar<Real> epsilon) {
    for (Index stripe : grid(stripes)) {
      Wide<T> grad_weight = zeros<1, V, Real>();
      Wide<T> grad_bias = zeros<1, V, Real>();
      // Never negative, but the compiler must see that to drop the rows' masks.
      const Index first = maximum(stripe * stripe_rows, 0);
      for (Index number :
           range(first, minimum(first + stripe_rows, Row::count(features.is_flat)))) {
        const Row row{number, features.is_flat};
        const Deviations<Real> deviations{row.load(x), features.centres, epsilon};
        const Wide<T> dy = row.load(grad_out);
        Wide<T> g = dy;
        when(present(weight), [&] { g *= load_vector(weight); });
        Wide<T> dx = gradient_of<Real>(deviations, g, features.centres);
        when(present(grad_sum), [&] { dx += row.load(grad_sum); });
        row.store(dx, grad_x);
        grad_weight += dy * row_expand_mul(deviations.values, deviations.inverse_rms);
        grad_bias += dy;
      }
      when(present(weight_sums), [&] { store(grad_weight, {stripe, 0}, weight_sums); });
      when(present(bias_sums), [&] { store(grad_bias, {stripe, 0}, bias_sums); });
    }
  };
  return detail::named(kernel(features.name, body),
                       {"x", "weight", "grad_sum", "grad_out", "grad_x"});
}

template <class T>
void add_stripes(Optional<In<accum_t<T>, S, V>> weight_sums,
                 Optional<In<accum_t<T>, S, V>> bias_sums, Optional<Out<T, V>> grad_weight,
                 Optional<Out<T, V>> grad_bias) {
  for (Index j : grid(range(0, size(V), kColumns))) {
    const auto add = [&](const auto& sums, const auto& gradient) {
      when(present(gradient),
           [&] { store(cast<T>(col_sum(load<S, kColumns>(sums, {0, j}))), {j}, gradient); });
    };
    add(weight_sums, grad_weight);
    add(bias_sums, grad_bias);
  }
}

/// Enough stripes to fill the device, but no shorter than keeps their sums small beside the rows.
/// The count depends on nothing but the shape and the kind of device, and so does the rounding.
std::int64_t rows_in_stripe(const Device& device, std::int64_t rows, std::int64_t width) {
  // About twice the columns that a large GPU has room to hold at once.
  constexpr std::int64_t kGpuColumns = 1 << 22;
  const bool is_gpu = !device.uses_host_memory();
  const std::int64_t stripes =
      is_gpu ? kGpuColumns / std::clamp<std::int64_t>(width, 256, 1 << 16) : 128;
  return std::max<std::int64_t>((rows + stripes - 1) / stripes, is_gpu ? 8 : 32);
}

template <class T>
struct Operands {
  TensorView<T> x;
  OptionalView<T> weight;
  OptionalView<T> grad_sum = std::nullopt;
  TensorView<T> grad_out;
  TensorView<T> grad_x;
  OptionalView<T> grad_weight;
  OptionalView<T> grad_bias = std::nullopt;
};

template <class T>
void check_operands(std::string_view name, const Queue& queue, const Operands<T>& given) {
  const Dimensions& shape = given.x.shape();
  detail::require_shape(name, queue, "weight", given.weight, {shape.back()});
  detail::require_shape(name, queue, "grad_sum", given.grad_sum, shape);
  detail::require_shape(name, queue, "grad_out", given.grad_out.shape(), shape);
  detail::require_shape(name, queue, "grad_x", given.grad_x.shape(), shape);
  if (given.grad_weight)
    detail::require_output(name, queue, "grad_weight", layout_of(*given.grad_weight),
                           {shape.back()});
  if (given.grad_bias)
    detail::require_output(name, queue, "grad_bias", layout_of(*given.grad_bias), {shape.back()});
  if (given.grad_weight && given.grad_bias)
    detail::require_distinct(name, queue, "grad_weight and grad_bias",
                             layout_of(*given.grad_weight), layout_of(*given.grad_bias));
}

template <class T>
void backward(NormFeatures features, const Queue& queue, const Operands<T>& given,
              const NormOptions& options) {
  check_operands(features.name, queue, given);
  require_epsilon(features.name, queue, options.epsilon);
  const Folding fold{given.x, given.grad_sum, given.grad_out, given.grad_x};
  features.is_flat = fold.is_flat();

  const std::int64_t rows = count_rows(given.x.shape());
  const std::int64_t width = given.x.shape().back();
  const bool has_sums = given.grad_weight || given.grad_bias;
  const std::int64_t stripe_rows = has_sums ? rows_in_stripe(queue.device, rows, width) : 1;
  const std::int64_t stripes = (rows + stripe_rows - 1) / stripe_rows;
  std::optional<detail::Workspace<accum_t<T>>> weight_sums, bias_sums;
  if (given.grad_weight) weight_sums.emplace(queue, Dimensions{stripes, width});
  if (given.grad_bias) bias_sums.emplace(queue, Dimensions{stripes, width});

  detail::kernel_with<stripe_kernel<T>>(features)(
      queue, fold(given.x), given.weight, fold(given.grad_sum), fold(given.grad_out),
      fold(given.grad_x), weight_sums, bias_sums, stripes, stripe_rows, options.epsilon);
  const auto& add = detail::kernel_of<add_stripes<T>>("add_stripes");
  if (has_sums) add(queue, weight_sums, bias_sums, given.grad_weight, given.grad_bias);
}

}  // namespace

template <FloatElement T>
void rms_norm_backward(const Queue& queue, const TensorView<T>& x, const OptionalView<T>& weight,
                       const TensorView<T>& grad_out, const TensorView<T>& grad_x,
                       const OptionalView<T>& grad_weight, const NormOptions& options) {
  backward<T>({"rms_norm_backward"}, queue,
              {x, weight, std::nullopt, grad_out, grad_x, grad_weight}, options);
}

template <FloatElement T>
void add_rms_norm_backward(const Queue& queue, const TensorView<T>& sum,
                           const OptionalView<T>& weight, const TensorView<T>& grad_sum,
                           const TensorView<T>& grad_out, const TensorView<T>& grad_x,
                           const OptionalView<T>& grad_weight, const NormOptions& options) {
  backward<T>({"add_rms_norm_backward"}, queue,
              {sum, weight, grad_sum, grad_out, grad_x, grad_weight}, options);
}

template <FloatElement T>
void layer_norm_backward(const Queue& queue, const TensorView<T>& x, const OptionalView<T>& weight,
                         const TensorView<T>& grad_out, const TensorView<T>& grad_x,
                         const OptionalView<T>& grad_weight, const OptionalView<T>& grad_bias,
                         const NormOptions& options) {
  backward<T>({.name = "layer_norm_backward", .centres = true}, queue,
              {x, weight, std::nullopt, grad_out, grad_x, grad_weight, grad_bias}, options);
}

PTO_FOR_FLOAT_TYPES(rms_norm_backward);
PTO_FOR_FLOAT_TYPES(add_rms_norm_backward);
PTO_FOR_FLOAT_TYPES(layer_norm_backward);

}  // namespace pto::kernels
