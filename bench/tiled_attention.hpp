// The kernels of examples/gallery/attention.hpp, with their loops written by hand.
#pragma once

#include <optional>

#include "examples/gallery/attention.hpp"

namespace bench::tiled {

using namespace pto;
using gallery::H;
using gallery::K;
using gallery::kHead;
using gallery::kScale;
using gallery::M;
using gallery::N;
using gallery::V;

/// The online softmax of `rate` times the scores.
class RunningSoftmax {
 public:
  explicit RunningSoftmax(double rate) : rate_(rate * std::numbers::log2e) {}

  /// Returns the weights, and what the earlier sums are to be multiplied by.
  template <class Scores>
  std::pair<Scores, Tile<128, 1, FP32>> advance(const Scores& scores) {
    const Tile<128, 1, FP32> new_top = maximum(top, row_max(scores));
    const Tile<128, 1, FP32> shift = where(new_top == -INFINITY, 0, new_top);
    const Scores weights = exp2(row_expand_sub(scores, shift) * rate_);
    const Tile<128, 1, FP32> decay = exp2((top - shift) * rate_);
    total = fma(total, decay, row_sum(weights));
    top = new_top;
    return {weights, decay};
  }

  Tile<128, 1, FP32> top = full<128, 1, FP32>(-INFINITY);
  Tile<128, 1, FP32> total = zeros<128, 1, FP32>();

 private:
  double rate_;
};

struct Variant {
  bool is_causal = false;
  bool has_window = false;
  bool has_alibi = false;
  bool has_cap = false;
  bool has_sigmoid = false;

  [[nodiscard]] double rate() const {
    if (has_cap) return gallery::kCap;
    return has_alibi ? 1 : kScale;
  }

  /// `corner` is how far the first key is behind the first query.
  template <int Keys>
  [[nodiscard]] Tile<128, Keys, FP32> shaped(Tile<128, Keys, FP32> s, const Index& head,
                                             const Index& corner) const {
    const Tile<128, Keys, INT32> behind = row_index<128, Keys>() + corner - col_index<128, Keys>();
    if (has_cap) s = tanh(s * (kScale / gallery::kCap));
    if (has_alibi) s = s * kScale - cast<FP32>(behind) * gallery::alibi_slope(head);
    if (has_window) return where((behind >= 0) & (behind < gallery::kWindow), s, -INFINITY);
    if (is_causal) return where(behind >= 0, s, -INFINITY);
    return s;
  }
};

template <int Keys = 128>
auto attention(const Variant& variant) {
  const auto body = [variant](In<BF16, H, M, kHead> q, In<BF16, H, N, kHead> k,
                              In<BF16, H, N, kHead> v, Out<BF16, H, M, kHead> out) {
    for (auto [h, i] : grid(size(H), range(0, size(M), 128))) {
      const auto queries = load<128, kHead>(q, {h, i, 0});
      Index first = 0, stop = size(N);
      if (variant.has_window) first = maximum(i - (gallery::kWindow - 1), 0) / Keys * Keys;
      if (variant.is_causal) stop = minimum(stop, i + 128);
      RunningSoftmax softmax{variant.rate()};
      Tile<128, kHead, FP32> sum = zeros<128, kHead, FP32>();
      for (Index j : range(first, stop, Keys)) {
        Tile<128, Keys, FP32> s = variant.shaped<Keys>(
            matmul(queries, transpose(load<Keys, kHead>(k, {h, j, 0}))), h, i - j);
        if (variant.has_sigmoid) {
          s = sigmoid(s * kScale - log(cast<FP32>(size(N))));
        } else {
          const auto [weights, decay] = softmax.advance(s);
          s = weights;
          sum = row_expand_mul(sum, decay);
        }
        sum = matmul_acc(sum, cast<BF16>(s), load<Keys, kHead>(v, {h, j, 0}));
      }
      if (!variant.has_sigmoid) sum = row_expand_mul(sum, recip(softmax.total));
      store(cast<BF16>(sum), {h, i, 0}, out);
    }
  };
  return kernel("tiled_attention", body, {.approximate_functions = true});
}

inline const auto vocabulary_loss = kernel(
    "tiled_vocabulary_loss",
    [](In<BF16, M, K> hidden, In<BF16, V, K> weight, In<INT64, M> labels, Out<FP32, M> losses) {
      for (Index i : grid(range(0, size(M), 128))) {
        const Tile<128, 1, INT32> label = cast<INT32>(load<128, 1>(labels, {i}));
        RunningSoftmax softmax{1};
        Tile<128, 1, FP32> picked = zeros<128, 1, FP32>();
        for (Index j : range(0, size(V), 256)) {
          const Tile<128, 256, FP32> logits =
              matmul(load<128, K>(hidden, {i, 0}), transpose(load<256, K>(weight, {j, 0})));
          picked += row_sum(where(col_index<128, 256>() == row_expand<256>(label - j), logits, 0));
          softmax.advance(logits);
        }
        store(softmax.top + log(softmax.total) - picked, {i}, losses);
      }
    },
    {.approximate_functions = true});

}  // namespace bench::tiled
