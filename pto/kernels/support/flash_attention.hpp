// The kernel behind kernels::attention.
#pragma once

#include <pto/kernels/attention.hpp>
#include <pto/pto.hpp>

namespace pto::detail::flash {

using kernels::Causal;

inline constexpr Dim<"B"> B;
inline constexpr Dim<"H"> H;
inline constexpr Dim<"G"> G;
inline constexpr Dim<"Sq"> Sq;
inline constexpr Dim<"Sk"> Sk;
inline constexpr Dim<"D"> D;
inline constexpr Dim<"logged"> L;  // B, or none of it.

inline constexpr int kLargestHead = 256;

enum class Tiles : std::uint8_t { Small, Middling, Large };

struct Features {
  std::int64_t head_size;
  Tiles tiles;
  Causal causal;
  bool has_query_lengths, has_key_lengths, has_bias, has_log_sum_exp;
  /// Otherwise the scale is positive, keeps the order of the scores, and joins the exponent.
  bool scales_scores;

  friend bool operator==(const Features&, const Features&) = default;
};

/// Takes q, k, v, out, the two lengths, the bias, the log-sum-exp and the scale.
template <class T>
using Attention = Kernel<In<T, B, H, Sq, D>, In<T, B, G, Sk, D>, In<T, B, G, Sk, D>,
                         Out<T, B, H, Sq, D>, In<INT32, B>, In<INT32, B>, In<T, B, H, Sq, Sk>,
                         Out<accum_t<T>, L, H, Sq, 1>, Scalar<accum_t<T>>>;

template <class T>
Attention<T> make_kernel(const Features& features);

}  // namespace pto::detail::flash
