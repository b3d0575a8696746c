// The kernel behind kernels::matmul.
#pragma once

#include <pto/kernels/support/epilogue.hpp>
#include <pto/kernels/support/instantiate.hpp>

namespace pto::detail::tiled {

inline constexpr Dim<"B"> B;
/// Each is B or 1.
inline constexpr Dim<"a's batch"> BA;
inline constexpr Dim<"b's batch"> BB;

struct Tiling {
  std::int64_t rows, cols;

  friend bool operator==(const Tiling&, const Tiling&) = default;
};

/// Each element is a dot product of its own.
inline constexpr Tiling kDots = {1, 1};

/// The largest tiles that are mostly filled, and numerous enough to keep the device busy.
Tiling choose_tiling(const Device& device, DType dtype, bool tf32, const Dimensions& out,
                     std::int64_t depth);

/// For very few rows on a CPU, which reads a row-major right factor fastest in long pieces.
std::optional<Tiling> choose_flat_tiling(const Device& device, DType dtype, const Dimensions& out,
                                         std::int64_t depth);

struct Features {
  Tiling tiling;
  Epilogue epilogue;
  bool tf32;
  bool has_second_product;

  friend bool operator==(const Features&, const Features&) = default;
};

template <class T>
using Left = In<T, BA, M, K>;
template <class T>
using Right = In<T, BB, K, N>;

/// Takes a, b, the bias, out, and the factors of the second product.
template <class T, class Result>
using Product = Kernel<Left<T>, Right<T>, In<Result, N>, InOut<Result, B, M, N>, Left<T>, Right<T>>;

template <class T, class Result>
Product<T, Result> make_kernel(const Features& features);

/// `kernels::matmul` of `a * b + c * d`, if there are such, where `c` has the shape of `a`.
template <class T, class Result>
void multiply(const Queue& queue, const TensorView<T>& a, const TensorView<T>& b,
              const std::optional<TensorView<T>>& c, const std::optional<TensorView<T>>& d,
              const TensorView<Result>& out, const kernels::MatmulOptions<Result>& options);

#define PTO_FOR_PRODUCT_TYPES(function) \
  PTO_FOR_MIXED_FLOAT_TYPES(function);  \
  template decltype(function<INT8, INT32>) function<INT8, INT32>

}  // namespace pto::detail::tiled
