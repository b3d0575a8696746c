// The gradient of x is found together with those of the weight and bias, which are sums over rows.
#include <pto/kernels/support/instantiate.hpp>
#include <pto/kernels/support/norm_support.hpp>
#include <pto/temporary.hpp>

namespace pto::kernels {
namespace {

using namespace detail::rows;

constexpr Dim<"rows"> R;

/// The sums of a longer row do not stay on chip beside the row. Every row's moments are then found
/// in a launch of their own, after which the rows can be taken a few columns at a time.
/// On a GPU, 16-bit rows are read twice sooner than their blocks can wait for each other.
template <class T>
std::int64_t longest_in_one_pass(const Device& device) {
  return detail::is_gpu(device) && T::dtype != FP32::dtype ? 1 << 14 : 1 << 17;
}
constexpr int kGpuColumns = 256;
constexpr int kHostColumns = 2048;
constexpr int kMoments = 6;

template <class Real, Extent Columns>
using Part = Tile<1, Columns, Real>;

/// All that the gradient of one element needs of the rest of its row.
template <class Real>
struct Moments {
  Mean<Real> mean, mean_gradient;
  Tile<1, 1, Real> inverse_rms, projection;

  static Moments of(const Spread<Real>& row, const Spread<Real>& gradient,
                    const Scalar<Real>& epsilon) {
    const Tile<1, 1, Real> inverse_rms = row.inverse_rms(epsilon);
    return {row.mean, gradient.mean, inverse_rms,
            row.covariance(gradient) * inverse_rms * inverse_rms};
  }

  /// `g` is the gradient of the normalised row. If it was 16 bits wide, its mean's rounding is far
  /// below its own.
  template <class T>
  static Moments of(const Wide<Real>& x, const Wide<Real>& g, bool centres,
                    const Scalar<Real>& epsilon) {
    const Spread<Real> row{x, centres}, gradient{g, centres};
    Moments moments = of(row, gradient, epsilon);
    if (!centres) return moments;
    constexpr bool kIsWide = !detail::is_half(T::dtype);
    Scalar<Bool> is_sound =
        row.has_sound_variance() & item(abs(row.covariance(gradient)) < INFINITY);
    if (kIsWide) is_sound = is_sound & gradient.has_sound_deviations();
    when(!is_sound, [&] {
      moments = of(row.recentred(), kIsWide ? gradient.recentred() : gradient, epsilon);
    });
    return moments;
  }

  std::array<Tile<1, 1, Real>*, kMoments> all() {
    return {&mean.rough,         &mean.rest,   &mean_gradient.rough,
            &mean_gradient.rest, &inverse_rms, &projection};
  }
};

template <Extent Columns, class W>
Part<accum_t<W>, Columns> weighted(Part<accum_t<W>, Columns> dy, const Optional<In<W, V>>& weight,
                                   const Index& column) {
  when(present(weight), [&] { dy *= load_vector<Columns>(weight, column); });
  return dy;
}

template <class T, class W>
auto moments_kernel(const NormFeatures& features) {
  using Real = accum_t<T>;
  const auto body = [features](RowsIn<T> x, Optional<In<W, V>> weight, RowsIn<T> grad_out,
                               Out<Real, R, kMoments> out, Scalar<Real> epsilon) {
    for (Index number : grid(Row::count(features.is_flat))) {
      const Row row{number, features.is_flat};
      auto moments = Moments<Real>::template of<T>(
          row.load(x), weighted<V>(row.load(grad_out), weight, 0), features.centres, epsilon);
      for (int k = 0; k < kMoments; ++k) store(*moments.all()[k], {number, k}, out);
    }
  };
  return detail::named(kernel(features.name, body), {"x", "weight", "grad_out"});
}

/// Whole rows give their own moments, and parts of rows read them.
template <class T, class W, Extent Columns>
auto gradient_kernel(const NormFeatures& features) {
  using Real = accum_t<T>;
  static constexpr bool kTakesWholeRows = Columns == Extent{V};
  const auto body = [features](RowsIn<T> x, Optional<In<W, V>> weight, Optional<RowsIn<T>> grad_sum,
                               RowsIn<T> grad_out, RowsOut<T> grad_x,
                               Optional<Out<W, V>> grad_weight, Optional<Out<W, V>> grad_bias,
                               Optional<In<Real, R, kMoments>> known, Scalar<Real> epsilon) {
    const auto take = [&](const Index& number, const Index& column) {
      const Row row{number, features.is_flat};
      Part<Real, Columns> values = row.load<Columns>(x, column);
      const Part<Real, Columns> dy = row.load<Columns>(grad_out, column);
      Part<Real, Columns> g = weighted<Columns>(dy, weight, column);

      Moments<Real> moments;
      if constexpr (kTakesWholeRows)
        moments = Moments<Real>::template of<T>(values, g, features.centres, epsilon);
      else
        for (int k = 0; k < kMoments; ++k)
          *moments.all()[k] = load<1, 1>(known, {number, k}, {.fill = 0});
      if (features.centres) {
        values = moments.mean.taken_from(values);
        g = moments.mean_gradient.taken_from(g);
      }

      Part<Real, Columns> dx = row_expand_mul(
          fma(values, row_expand<Columns>(-moments.projection), g), moments.inverse_rms);
      when(present(grad_sum), [&] { dx += row.load<Columns>(grad_sum, column); });
      row.store<Columns>(dx, grad_x, column);
      when(present(grad_weight), [&] {
        grid_sum(dy * row_expand_mul(values, moments.inverse_rms), {column}, grad_weight);
      });
      when(present(grad_bias), [&] { grid_sum(dy, {column}, grad_bias); });
    };
    if constexpr (kTakesWholeRows)
      for (Index number : grid(Row::count(features.is_flat))) take(number, 0);
    else
      for (auto [number, column] :
           grid(Row::count(features.is_flat), range(0, size(V), size(Columns))))
        take(number, column);
  };
  return detail::named(kernel(features.name, body), {"x", "weight", "grad_sum", "grad_out",
                                                     "grad_x", "grad_weight", "grad_bias"});
}

template <class T, class W>
struct Operands {
  TensorView<T> x;
  OptionalView<W> weight;
  OptionalView<T> grad_sum = std::nullopt;
  TensorView<T> grad_out;
  TensorView<T> grad_x;
  OptionalView<W> grad_weight;
  OptionalView<W> grad_bias = std::nullopt;
};

template <class T, class W>
void check_operands(std::string_view name, const Queue& queue, const Operands<T, W>& given) {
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

template <class T, class W>
void backward(NormFeatures features, const Queue& queue, const Operands<T, W>& given,
              const NormOptions& options) {
  check_operands(features.name, queue, given);
  const double epsilon = checked_epsilon<accum_t<T>>(features.name, queue, options.epsilon);
  const Folding fold{given.x, given.grad_sum, given.grad_out, given.grad_x};
  features.is_flat = fold.is_flat();
  const auto x = fold(given.x);
  const auto grad_out = fold(given.grad_out);

  const std::int64_t rows = count_rows(given.x.shape());
  const std::int64_t width = given.x.shape().back();
  std::optional<TemporaryTensor<accum_t<T>>> moments;
  if (width > longest_in_one_pass<T>(queue.device) && (given.grad_weight || given.grad_bias))
    detail::kernel_with<moments_kernel<T, W>>(features)(
        queue, x, given.weight, grad_out, moments.emplace(queue, Dimensions{rows, kMoments}),
        epsilon);

  const auto& take = !moments ? detail::kernel_with<gradient_kernel<T, W, V>>(features)
                     : !detail::is_gpu(queue.device)
                         ? detail::kernel_with<gradient_kernel<T, W, kHostColumns>>(features)
                         : detail::kernel_with<gradient_kernel<T, W, kGpuColumns>>(features);
  take(queue, x, given.weight, fold(given.grad_sum), grad_out, fold(given.grad_x),
       given.grad_weight, given.grad_bias, moments, epsilon);
}

}  // namespace

template <FloatElement T, detail::SameOrWide<T> W>
void rms_norm_backward(const Queue& queue, const TensorView<T>& x, const OptionalView<W>& weight,
                       const TensorView<T>& grad_out, const TensorView<T>& grad_x,
                       const OptionalView<W>& grad_weight, const NormOptions& options) {
  backward<T, W>({"rms_norm_backward"}, queue,
                 {x, weight, std::nullopt, grad_out, grad_x, grad_weight}, options);
}

template <FloatElement T, detail::SameOrWide<T> W>
void add_rms_norm_backward(const Queue& queue, const TensorView<T>& sum,
                           const OptionalView<W>& weight, const TensorView<T>& grad_sum,
                           const TensorView<T>& grad_out, const TensorView<T>& grad_x,
                           const OptionalView<W>& grad_weight, const NormOptions& options) {
  backward<T, W>({"add_rms_norm_backward"}, queue,
                 {sum, weight, grad_sum, grad_out, grad_x, grad_weight}, options);
}

template <FloatElement T, detail::SameOrWide<T> W>
void layer_norm_backward(const Queue& queue, const TensorView<T>& x, const OptionalView<W>& weight,
                         const TensorView<T>& grad_out, const TensorView<T>& grad_x,
                         const OptionalView<W>& grad_weight, const OptionalView<W>& grad_bias,
                         const NormOptions& options) {
  backward<T, W>({.name = "layer_norm_backward", .centres = true}, queue,
                 {x, weight, std::nullopt, grad_out, grad_x, grad_weight, grad_bias}, options);
}

PTO_FOR_MIXED_FLOAT_TYPES(rms_norm_backward);
PTO_FOR_MIXED_FLOAT_TYPES(add_rms_norm_backward);
PTO_FOR_MIXED_FLOAT_TYPES(layer_norm_backward);

}  // namespace pto::kernels
