#pragma once

#include <cstdint>
#include <optional>
#include <type_traits>

#include <pto/host/tensor.hpp>

namespace pto::kernels {

/// Which keys query i sees. The two causal masks differ when there are more keys than queries.
enum class Causal : std::uint8_t {
  none,          ///< All of them.
  top_left,      ///< Keys 0 to i.
  bottom_right,  ///< Keys 0 to i + keys - queries, so that the last query sees the last key.
};

template <FloatElement T>
struct AttentionOptions {
  Causal causal = Causal::none;
  /// Multiplies the scores. Left out, it is one over the square root of the head size.
  std::optional<double> scale = {};
  /// [B]: how many queries and keys each sequence has. What lies past them is never used.
  std::optional<TensorView<INT32>> query_lengths = {};
  std::optional<TensorView<INT32>> key_lengths = {};
  /// [B, H, Sq, Sk], added to the scaled scores. Axes of size 1, and missing leading ones, repeat.
  std::optional<TensorView<T>> bias = {};
  /// [B, H, Sq]: receives the logarithm of each softmax's denominator.
  std::optional<TensorView<accum_t<T>>> log_sum_exp = {};
};

/// `out = softmax(q * transpose(k) * scale + bias) * v`, without ever storing the scores.
///
/// `q` and `out` are [B, H, Sq, D], and `k` and `v` are [B, G, Sk, D], with any strides. D is at
/// most 256. G divides H, and query head h reads head h / (H / G). A query that sees no key, or
/// lies past its sequence's length, gets zeros, and -inf as its log-sum-exp.
template <FloatElement T>
void attention(const Queue& queue, const TensorView<T>& q, const TensorView<T>& k,
               const TensorView<T>& v, const TensorView<T>& out,
               const AttentionOptions<std::type_identity_t<T>>& options = {});

}  // namespace pto::kernels
