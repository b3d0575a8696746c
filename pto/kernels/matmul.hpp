#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <type_traits>

#include <pto/host/tensor.hpp>

namespace pto {
namespace detail {

template <class Result, class T>
concept ProductOf =
    (FloatElement<T> && std::same_as<Result, T>) ||
    ((FloatElement<T> || std::same_as<T, INT8>) && std::same_as<Result, accum_t<T>>);

template <class T>
concept Fp8Element = Element<T> && is_fp8(T::dtype);

template <class Result>
concept ScaledResult = FloatElement<Result> && !std::same_as<Result, FP64>;

}  // namespace detail

namespace kernels {

/// `gelu` is the form with erf, and `gelu_tanh` its usual approximation.
enum class Activation : std::uint8_t { none, relu, gelu, gelu_tanh, silu };

template <Element Result>
struct MatmulOptions {
  /// [N], added to every row.
  std::optional<TensorView<Result>> bias = {};
  /// Applied after the bias, before rounding. An integer product takes only `relu`.
  Activation activation = Activation::none;
  /// Lets a GPU round FP32 factors to TF32.
  bool tf32 = false;
  /// Adds the result to what `out` holds, and rounds once.
  bool accumulate = false;
};

/// `out = activation(a * b + bias)`, for [M, K] times [K, N], with any strides. Each factor may
/// have a batch axis in front, and one that has none, or one of size 1, serves every batch.
///
/// Sums are taken in `accum_t<T>`. `out` has that type or, for floats, `T`, and is neither factor.
template <Element T, detail::ProductOf<T> Result>
void matmul(const Queue& queue, const TensorView<T>& a, const TensorView<T>& b,
            const TensorView<Result>& out,
            const MatmulOptions<std::type_identity_t<Result>>& options = {});

template <detail::Fp8Element A, detail::Fp8Element B, Element Result>
void matmul(const Queue& /*queue*/, const TensorView<A>& /*a*/, const TensorView<B>& /*b*/,
            const TensorView<Result>& /*out*/,
            const MatmulOptions<std::type_identity_t<Result>>& /*options*/ = {}) {
  static_assert(!detail::Fp8Element<A>,
                "pto: kernels::matmul takes no FP8 factors; use kernels::scaled_matmul");
}

/// `matmul` for matrices of FP8, each element of which stands for itself times a scale. Along each
/// axis a factor's scales have one entry, or one for every 128 elements. Along M or N they may also
/// have one for each element. `out` is FP32, FP16 or BF16.
template <detail::Fp8Element A, detail::Fp8Element B, detail::ScaledResult Result>
void scaled_matmul(const Queue& queue, const TensorView<A>& a, const TensorView<B>& b,
                   const TensorView<FP32>& a_scales, const TensorView<FP32>& b_scales,
                   const TensorView<Result>& out,
                   const MatmulOptions<std::type_identity_t<Result>>& options = {});

}  // namespace kernels
}  // namespace pto
