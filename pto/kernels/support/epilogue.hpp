// What the library's products do with a finished sum.
#pragma once

#include <pto/kernels/matmul.hpp>
#include <pto/kernels/support/activations.hpp>
#include <pto/kernels/support/arguments.hpp>
#include <pto/pto.hpp>

namespace pto::detail::tiled {

using kernels::Activation;

inline constexpr Dim<"M"> M;
inline constexpr Dim<"K"> K;
inline constexpr Dim<"N"> N;
// NOLINTBEGIN(readability-identifier-naming): extents are named as template parameters are.
inline constexpr FixedDim<"Rows"> Rows;
inline constexpr FixedDim<"Cols"> Cols;
// NOLINTEND(readability-identifier-naming)

struct Epilogue {
  bool has_bias;
  Activation activation;
  bool accumulates;

  friend bool operator==(const Epilogue&, const Epilogue&) = default;
};

/// Refuses options and outputs that do not suit a product of these factors.
template <class A, class B, class Result>
Epilogue checked_epilogue(std::string_view function, const Queue& queue, const TensorView<A>& a,
                          const TensorView<B>& b, const TensorView<Result>& out,
                          const kernels::MatmulOptions<Result>& options) {
  require_shape(function, queue, "bias", options.bias, {out.shape().back()});
  if (!FloatElement<Result> && options.activation > Activation::relu)
    refuse(function, queue, "an integer product takes no activation but relu");
  // A launch would take the same view twice as working in place.
  if (out.overlaps(a) || out.overlaps(b))
    refuse(function, queue,
           "out is one of the factors, or overlaps one; every tile of it reads them");
  return {options.bias.has_value(), options.activation, options.accumulate};
}

template <class Result, class X>
X activated(const X& x, Activation activation) {
  if constexpr (FloatElement<Result>) {
    if (activation == Activation::silu) return x * sigmoid(x);
    if (activation == Activation::gelu_tanh) return x * tanh_gelu_distribution(x);
    if (activation == Activation::gelu) return gelu_of<Result>(x);
  }
  return activation == Activation::relu ? X{relu(x)} : x;
}

/// Stores the tile of matrix `n` that starts at row `i` and column `j`.
template <Extent R, Extent C, class Sum, class Result, class Out>
void finish(const Epilogue& epilogue, Tile<R, C, Sum> sum, const In<Result, N>& bias,
            const Out& out, const Index& n, const Index& i, const Index& j) {
  if (epilogue.has_bias) sum = col_expand_add(sum, cast<Sum>(load<1, C>(bias, {j}, {.fill = 0})));
  sum = activated<Result>(sum, epilogue.activation);
  if (epilogue.accumulates) sum += cast<Sum>(load<R, C>(out, {n, i, j}, {.fill = 0}));
  store(cast<Result>(sum), {n, i, j}, out);
}

}  // namespace pto::detail::tiled
