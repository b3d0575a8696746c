// The kernel behind kernels::matmul.
#pragma once

#include <pto/kernels/support/epilogue.hpp>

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

  friend bool operator==(const Features&, const Features&) = default;
};

/// Takes a, b, the bias and out.
template <class T, class Result>
using Product = Kernel<In<T, BA, M, K>, In<T, BB, K, N>, In<Result, N>, InOut<Result, B, M, N>>;

template <class T, class Result>
Product<T, Result> make_kernel(const Features& features);

#define PTO_FOR_PRODUCT_TYPES(function)                         \
  template decltype(function<FP64, FP64>) function<FP64, FP64>; \
  template decltype(function<FP32, FP32>) function<FP32, FP32>; \
  template decltype(function<FP16, FP16>) function<FP16, FP16>; \
  template decltype(function<FP16, FP32>) function<FP16, FP32>; \
  template decltype(function<BF16, BF16>) function<BF16, BF16>; \
  template decltype(function<BF16, FP32>) function<BF16, FP32>; \
  template decltype(function<INT8, INT32>) function<INT8, INT32>

}  // namespace pto::detail::tiled
