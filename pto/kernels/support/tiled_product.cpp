#include <pto/kernels/support/activations.hpp>
#include <pto/kernels/support/tiled_product.hpp>
#include <pto/kernels/support/variants.hpp>

namespace pto::detail::tiled {
namespace {

template <class Result, class X>
X activated(const X& x, Activation activation) {
  if constexpr (FloatElement<Result>) {
    if (activation == Activation::silu) return x * sigmoid(x);
    if (activation == Activation::gelu_tanh) return x * tanh_gelu_distribution(x);
    if (activation == Activation::gelu) return gelu_of<Result>(x);
  }
  return activation == Activation::relu ? X{relu(x)} : x;
}

template <class Result, int Rows, int Cols, class Sum>
auto finished(const Features& features, Tile<Rows, Cols, Sum> sum, const In<Result, N>& bias,
              const Index& column) {
  if (features.has_bias)
    sum = col_expand_add(sum, cast<Sum>(load<1, Cols>(bias, {column}, {.fill = 0})));
  return cast<Result>(activated<Result>(sum, features.activation));
}

template <class T, class Result, class Body>
Product<T, Result> as_kernel(const Features& features, const Body& body) {
  return named(kernel("matmul", body,
                      {.approximate_functions = is_half(Result::dtype), .tf32 = features.tf32}),
               {"a", "b", "bias", "out"});
}

template <class T, class Result>
Product<T, Result> dot_products(const Features& features) {
  using Sum = accum_t<T>;
  const auto body = [features](In<T, B, M, K> a, In<T, B, K, N> b, In<Result, N> bias,
                               Out<Result, B, M, N> out) {
    for (auto [n, j] : grid(size(B), size(N))) {
      const Tile<1, 1, Sum> sum =
          row_sum(cast<Sum>(load<1, K>(a, {n, 0, 0}, {.fill = 0})) *
                  cast<Sum>(transpose(load<K, 1>(b, {n, 0, j}, {.fill = 0}))));
      store(finished<Result, 1, 1, Sum>(features, sum, bias, j), {n, 0, j}, out);
    }
  };
  return as_kernel<T, Result>(features, body);
}

template <class T, class Result, int Rows, int Cols, int Depth>
Product<T, Result> tiled_product(const Features& features) {
  using Sum = accum_t<T>;
  const auto body = [features](In<T, B, M, K> a, In<T, B, K, N> b, In<Result, N> bias,
                               Out<Result, B, M, N> out) {
    for (auto [n, i, j] : grid(size(B), range(0, size(M), Rows), range(0, size(N), Cols))) {
      Tile<Rows, Cols, Sum> sum = zeros<Rows, Cols, Sum>();
      for (Index k : range(0, size(K), Depth))
        sum = matmul_acc(sum, load<Rows, Depth>(a, {n, i, k}, {.fill = 0}),
                         load<Depth, Cols>(b, {n, k, j}, {.fill = 0}));
      store(finished<Result, Rows, Cols, Sum>(features, sum, bias, j), {n, i, j}, out);
    }
  };
  return as_kernel<T, Result>(features, body);
}

}  // namespace

template <class T, class Result>
Product<T, Result> make_kernel(const Features& features) {
  // A GPU moves factors in rows of 128 bytes.
  constexpr int kDepth = 128 / bytes_of(T::dtype);
  if constexpr (bytes_of(T::dtype) <= 2)
    if (features.tiling == Tiling::Wide)
      return tiled_product<T, Result, 128, 256, kDepth>(features);
  if constexpr (is_half(T::dtype)) {
    if (features.tiling == Tiling::Rows16) return tiled_product<T, Result, 16, 32, 256>(features);
    if (features.tiling == Tiling::Rows32) return tiled_product<T, Result, 32, 32, 256>(features);
  }
  if (features.tiling == Tiling::Dots) return dot_products<T, Result>(features);
  if (features.tiling == Tiling::Tall) return tiled_product<T, Result, 512, 128, 256>(features);
  if (features.tiling == Tiling::Deep) return tiled_product<T, Result, 64, 64, 128>(features);
  if (features.tiling == Tiling::Small) return tiled_product<T, Result, 64, 64, kDepth>(features);
  return tiled_product<T, Result, 128, 128, kDepth>(features);
}

PTO_FOR_PRODUCT_TYPES(make_kernel);

}  // namespace pto::detail::tiled
