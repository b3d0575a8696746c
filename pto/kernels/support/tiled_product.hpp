// The kernel behind kernels::matmul.
#pragma once

#include <pto/kernels/matmul.hpp>
#include <pto/pto.hpp>

namespace pto::detail::tiled {

using kernels::Activation;

inline constexpr Dim<"B"> B;
inline constexpr Dim<"M"> M;
inline constexpr Dim<"K"> K;
inline constexpr Dim<"N"> N;

enum class Tiling : std::uint8_t { Dots, Rows16, Rows32, Small, Square, Wide, Deep, Tall };

struct Features {
  Tiling tiling;
  bool has_bias;
  Activation activation;
  bool tf32;

  friend bool operator==(const Features&, const Features&) = default;
};

/// Takes a, b, the bias and out.
template <class T, class Result>
using Product = Kernel<In<T, B, M, K>, In<T, B, K, N>, In<Result, N>, Out<Result, B, M, N>>;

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
