// Attention and its kin, written over whole rows of scores. The compiler writes the loop over the
// keys, and no score is stored.
#pragma once

#include <cmath>
#include <numbers>

#include "examples/gallery/dimensions.hpp"

namespace gallery {

inline constexpr int kHead = 128;
inline constexpr double kScale = std::numbers::sqrt2 / 16;  // 1 / sqrt(kHead)
inline constexpr int kWindow = 512;
inline constexpr double kCap = 30;

using Scores = Tile<128, N, FP32>;
using Distances = Tile<128, N, INT32>;  ///< How far each key is behind each query.
using Values = Tile<N, kHead, BF16>;

/// `mix` takes a block of queries' scores and distances, the values, and the head's number.
template <class Mix>
auto attention(const char* name, Mix mix) {
  const auto body = [mix](In<BF16, H, M, kHead> q, In<BF16, H, N, kHead> k, In<BF16, H, N, kHead> v,
                          Out<BF16, H, M, kHead> out) {
    for (auto [h, i] : grid(size(H), range(0, size(M), 128))) {
      const Scores scores =
          matmul(load<128, kHead>(q, {h, i, 0}), transpose(load<N, kHead>(k, {h, 0, 0}))) * kScale;
      const Distances behind = row_index<128, N>() + i - col_index<128, N>();
      store(cast<BF16>(mix(scores, behind, load<N, kHead>(v, {h, 0, 0}), h)), {h, i, 0}, out);
    }
  };
  return kernel(name, body, {.approximate_functions = true});
}

inline Tile<128, kHead, FP32> softmax_mix(const Scores& scores, const Values& values) {
  const Scores weights = row_expand_expdif(scores, row_max(scores));
  return row_expand_div(matmul(cast<BF16>(weights), values), row_sum(weights));
}

inline const auto plain_attention = attention(
    "plain_attention",
    [](const Scores& s, const Distances&, const Values& v, Index) { return softmax_mix(s, v); });

/// The tiles that a mask hides are skipped.
inline const auto causal_attention = attention(
    "causal_attention", [](const Scores& s, const Distances& behind, const Values& v, Index) {
      return softmax_mix(where(behind >= 0, s, -INFINITY), v);
    });

inline const auto window_attention = attention(
    "window_attention", [](const Scores& s, const Distances& behind, const Values& v, Index) {
      return softmax_mix(where((behind >= 0) & (behind < kWindow), s, -INFINITY), v);
    });

inline Scalar<FP32> alibi_slope(const Index& head) {
  return exp2(-8 * cast<FP32>(head + 1) / cast<FP32>(size(H)));
}

inline const auto alibi_attention = attention(
    "alibi_attention", [](const Scores& s, const Distances& behind, const Values& v, Index head) {
      return softmax_mix(where(behind >= 0, s - cast<FP32>(behind) * alibi_slope(head), -INFINITY),
                         v);
    });

inline const auto capped_attention =
    attention("capped_attention", [](const Scores& s, const Distances&, const Values& v, Index) {
      return softmax_mix(tanh(s * (1 / kCap)) * kCap, v);
    });

inline const auto sigmoid_attention =
    attention("sigmoid_attention", [](const Scores& s, const Distances&, const Values& v, Index) {
      return matmul(cast<BF16>(sigmoid(s - log(cast<FP32>(size(N))))), v);
    });

/// A language model's cross entropy from its hidden states: the log-sum-exp of the logits, less the
/// label's own.
inline const auto vocabulary_loss = kernel(
    "vocabulary_loss",
    [](In<BF16, M, K> hidden, In<BF16, V, K> weight, In<INT64, M> labels, Out<FP32, M> losses) {
      for (Index i : grid(range(0, size(M), 128))) {
        const auto logits =
            matmul(load<128, K>(hidden, {i, 0}), transpose(load<V, K>(weight, {0, 0})));
        const auto top = row_max(logits);
        const auto picked = row_gather(logits, load<128, 1>(labels, {i}, {.fill = 0}));
        store(top + log(row_sum(row_expand_expdif(logits, top))) - picked, {i}, losses);
      }
    },
    {.approximate_functions = true});

}  // namespace gallery
