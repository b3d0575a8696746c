#include <numbers>
#include <thread>

#include <pto/kernels/matmul.hpp>
#include <pto/kernels/matrix_support.hpp>
#include <pto/pto.hpp>

namespace pto::kernels {
namespace {

constexpr Dim<"B"> B;
constexpr Dim<"M"> M;
constexpr Dim<"K"> K;
constexpr Dim<"N"> N;

enum class Tiling : std::uint8_t { Small, Square, Wide, Deep, Tall };

struct Features {
  Tiling tiling;
  bool has_bias;
  Activation activation;
  bool tf32;

  friend auto operator<=>(const Features&, const Features&) = default;
};

/// Within 1e-4 of GELU, relatively, down to x = -5.5, at half the cost of erf: enough for 16 bits.
template <class X>
X short_gelu(const X& x) {
  // The base-2 logarithm of the normal distribution's tail past t.
  constexpr double kTail[] = {-8.0867571e-07, 3.596471e-05, -0.00067881328, 0.0072818882,
                              -0.050893289,   -0.46212326,  -1.1496049,     -1.000119};
  const X t = minimum(abs(x), 14);
  X exponent = t * kTail[0] + kTail[1];
  for (const double coefficient : std::span{kTail}.subspan(2))
    exponent = exponent * t + coefficient;
  return relu(x) - t * exp2(exponent);
}

template <class Result, class X>
X activated(const X& x, Activation activation) {
  if constexpr (FloatElement<Result>) {
    const auto gated = [&](const X& gate) -> X { return x / (exp(-gate) + 1); };
    const double slope = std::numbers::inv_sqrtpi * std::numbers::sqrt2 * 2;
    if (activation == Activation::silu) return gated(x);
    if (activation == Activation::gelu_tanh) return gated(x * (x * x * (0.044715 * slope) + slope));
    if (activation == Activation::gelu)
      return detail::is_half(Result::dtype)
                 ? short_gelu(x)
                 : X{x * (erf(x * (std::numbers::sqrt2 / 2)) * 0.5 + 0.5)};
  }
  return activation == Activation::relu ? X{relu(x)} : x;
}

template <class T, class Result, int Rows, int Cols, int Depth>
auto tiled_product(const Features& features) {
  using Sum = accum_t<T>;
  const auto body = [features](In<T, B, M, K> a, In<T, B, K, N> b, In<Result, N> bias,
                               Out<Result, B, M, N> out) {
    for (auto [n, i, j] : grid(size(B), range(0, size(M), Rows), range(0, size(N), Cols))) {
      Tile<Rows, Cols, Sum> sum = zeros<Rows, Cols, Sum>();
      for (Index k : range(0, size(K), Depth))
        sum = matmul_acc(sum, load<Rows, Depth>(a, {n, i, k}, {.fill = 0}),
                         load<Depth, Cols>(b, {n, k, j}, {.fill = 0}));
      if (features.has_bias)
        sum = col_expand_add(sum, cast<Sum>(load<1, Cols>(bias, {j}, {.fill = 0})));
      store(cast<Result>(activated<Result>(sum, features.activation)), {n, i, j}, out);
    }
  };
  return kernel("matmul", body,
                {.approximate_functions = detail::is_half(Result::dtype), .tf32 = features.tf32});
}

template <class T, class Result>
auto product_kernel(const Features& features) {
  // A GPU moves factors in rows of 128 bytes.
  constexpr int kDepth = 128 / detail::bytes_of(T::dtype);
  if constexpr (detail::bytes_of(T::dtype) <= 2)
    if (features.tiling == Tiling::Wide)
      return tiled_product<T, Result, 128, 256, kDepth>(features);
  if (features.tiling == Tiling::Tall) return tiled_product<T, Result, 512, 128, 256>(features);
  if (features.tiling == Tiling::Deep) return tiled_product<T, Result, 64, 64, 128>(features);
  if (features.tiling == Tiling::Small) return tiled_product<T, Result, 64, 64, kDepth>(features);
  return tiled_product<T, Result, 128, 128, kDepth>(features);
}

/// The largest tiles that are mostly filled, and numerous enough to keep the device busy.
Tiling choose_tiling(const Device& device, const Dimensions& out) {
  const auto suits = [&](std::int64_t rows, std::int64_t cols, std::int64_t least_tiles) {
    const std::int64_t tiles = out[0] * ((out[1] + rows - 1) / rows) * ((out[2] + cols - 1) / cols);
    return 2 * out[1] > rows && 2 * out[2] > cols && tiles >= least_tiles;
  };
  constexpr int kEnoughForGpu = 96;
  static const std::int64_t cores = std::thread::hardware_concurrency();
  switch (detail::multiplier_of(device)) {
    case detail::Multiplier::Vectors:
      // A CPU packs only the right factor, so tall tiles share that work best.
      if (suits(512, 128, 4 * cores)) return Tiling::Tall;
      return suits(128, 128, 2 * cores) ? Tiling::Square : Tiling::Deep;
    case detail::Multiplier::Cube: return Tiling::Small;
    default:
      if (suits(128, 256, kEnoughForGpu)) return Tiling::Wide;
      return suits(128, 128, kEnoughForGpu) ? Tiling::Square : Tiling::Small;
  }
}

/// The shape of the product.
Dimensions check_factors(const Queue& queue, const Dimensions& a, const Dimensions& b) {
  const auto is_matrix = [](const Dimensions& shape) {
    return shape.size() == 2 || shape.size() == 3;
  };
  const auto batch = [](const Dimensions& shape) { return shape.size() == 3 ? shape[0] : 1; };
  if (!is_matrix(a) || !is_matrix(b) || a.back() != b[b.size() - 2] ||
      (batch(a) != batch(b) && batch(a) != 1 && batch(b) != 1))
    detail::refuse("matmul", queue,
                   "[M, K] or [B, M, K] multiplies [K, N] or [B, K, N], but the factors are " +
                       detail::to_string(a) + " and " + detail::to_string(b));
  if (a.size() == 2 && b.size() == 2) return {a[0], b[1]};
  return {batch(a) == 1 ? batch(b) : batch(a), a[a.size() - 2], b.back()};
}

}  // namespace

template <Element T, detail::ProductOf<T> Result>
void matmul(const Queue& queue, const TensorView<T>& a, const TensorView<T>& b,
            const TensorView<Result>& out,
            const MatmulOptions<std::type_identity_t<Result>>& options) {
  detail::require_shape("matmul", queue, "out", out.shape(),
                        check_factors(queue, a.shape(), b.shape()));
  if (options.bias)
    detail::require_shape("matmul", queue, "bias", options.bias->shape(), {out.shape().back()});
  if (!FloatElement<T> && options.activation > Activation::relu)
    detail::refuse("matmul", queue, "an integer product takes no activation but relu");
  if (detail::starts_together(out, a) || detail::starts_together(out, b))
    detail::refuse("matmul", queue, "out is one of the factors, which every tile of it reads");

  const TensorView<Result> products = detail::with_rank(out, 3);
  const Dimensions& shape = products.shape();
  const std::int64_t depth = a.shape().back();
  const Features features{choose_tiling(queue.device, shape), options.bias.has_value(),
                          options.activation, options.tf32};
  detail::kernel_with(features, &product_kernel<T, Result>)(
      queue, detail::repeated_to("matmul", queue, "a", a, {shape[0], shape[1], depth}),
      detail::repeated_to("matmul", queue, "b", b, {shape[0], depth, shape[2]}),
      options.bias.value_or(detail::unused<Result>(queue, {shape[2]})), products);
}

#define PTO_INSTANTIATE(T, Result)                                               \
  template void matmul(const Queue&, const TensorView<T>&, const TensorView<T>&, \
                       const TensorView<Result>&, const MatmulOptions<Result>&)
PTO_INSTANTIATE(FP64, FP64);
PTO_INSTANTIATE(FP32, FP32);
PTO_INSTANTIATE(FP16, FP16);
PTO_INSTANTIATE(FP16, FP32);
PTO_INSTANTIATE(BF16, BF16);
PTO_INSTANTIATE(BF16, FP32);
PTO_INSTANTIATE(INT8, INT32);
#undef PTO_INSTANTIATE

}  // namespace pto::kernels
