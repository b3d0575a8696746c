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
};

/// `out = activation(a * b + bias)`, for [M, K] times [K, N], with any strides. Each factor may
/// have a batch axis in front, and one that has none, or one of size 1, serves every batch.
///
/// Sums are taken in `accum_t<T>`. `out` has that type or, for floats, `T`, and is neither factor.
template <Element T, detail::ProductOf<T> Result>
void matmul(const Queue& queue, const TensorView<T>& a, const TensorView<T>& b,
            const TensorView<Result>& out,
            const MatmulOptions<std::type_identity_t<Result>>& options = {});

}  // namespace kernels
}  // namespace pto
