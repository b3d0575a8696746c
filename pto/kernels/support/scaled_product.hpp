// The kernel behind kernels::scaled_matmul.
#pragma once

#include <pto/kernels/support/tiled_product.hpp>

namespace pto::detail::tiled {

inline constexpr int kBlock = 128;
inline constexpr Dim<"a's scales"> SA;
inline constexpr Dim<"b's scales"> SB;
inline constexpr Dim<"blocks of K"> SK;

struct Scaling {
  Tiling tiling;
  Epilogue epilogue;
  /// Whether each row, each column and each block of the depth has a scale of its own.
  bool by_rows;
  bool by_cols;
  bool by_depth;

  friend bool operator==(const Scaling&, const Scaling&) = default;
};

/// Takes a, b, their scales, the bias and out.
template <class TA, class TB, class Result>
using ScaledProduct = Kernel<In<TA, M, K>, In<TB, K, N>, In<FP32, SA, SK>, In<FP32, SK, SB>,
                             In<Result, N>, InOut<Result, 1, M, N>>;

template <class TA, class TB, class Result>
ScaledProduct<TA, TB, Result> make_scaled_kernel(const Scaling& scaling);

#define PTO_FOR_SCALED_RESULTS(function, A, B)                  \
  template decltype(function<A, B, FP32>) function<A, B, FP32>; \
  template decltype(function<A, B, FP16>) function<A, B, FP16>; \
  template decltype(function<A, B, BF16>) function<A, B, BF16>

#define PTO_FOR_SCALED_TYPES(function)                  \
  PTO_FOR_SCALED_RESULTS(function, FP8_E4M3, FP8_E4M3); \
  PTO_FOR_SCALED_RESULTS(function, FP8_E4M3, FP8_E5M2); \
  PTO_FOR_SCALED_RESULTS(function, FP8_E5M2, FP8_E4M3); \
  PTO_FOR_SCALED_RESULTS(function, FP8_E5M2, FP8_E5M2)

}  // namespace pto::detail::tiled
