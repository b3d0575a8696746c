// Kernels that rank elements and pick some.
#pragma once

#include "examples/gallery/dimensions.hpp"
#include "examples/gallery/softmax.hpp"

namespace gallery {

inline constexpr int kExperts = 128;
inline constexpr int kChosenExperts = 8;

/// The K largest of each row, and their columns.
template <int K>
inline const auto top_k =
    kernel("top_k", [](In<FP32, M, V> logits, Out<FP32, M, K> values, Out<INT32, M, K> tokens) {
      for (Index row : grid(size(M))) {
        const auto top = row_topk<K>(load<1, V>(logits, {row, 0}));
        store(top.values, {row, 0}, values);
        store(top.indices, {row, 0}, tokens);
      }
    });

/// Samples from the likeliest tokens whose probabilities reach `p`. Each draw is in [0, 1).
inline const auto top_p = kernel(
    "top_p", [](In<FP32, M, V> logits, In<FP32, M> draws, Scalar<FP32> p, Out<INT32, M> tokens) {
      for (Index row : grid(size(M))) {
        const auto sorted = row_sort(softmax(load<1, V>(logits, {row, 0})));
        const auto running = row_cumsum(sorted.values);
        const auto kept = row_sum(where(running - sorted.values < p, sorted.values, 0));
        const auto rank = row_sum(cast<INT32>(running < read(draws, {row}) * item(kept)));
        store(row_gather(sorted.indices, minimum(rank, size(V) - 1)), {row}, tokens);
      }
    });

/// Each row in descending order, and the columns that its elements came from.
inline const auto sort_rows =
    kernel("sort_rows", [](In<FP32, M, N> in, Out<FP32, M, N> values, Out<INT32, M, N> columns) {
      for (Index row : grid(size(M))) {
        const auto sorted = row_sort(load<1, N>(in, {row, 0}));
        store(sorted.values, {row, 0}, values);
        store(sorted.indices, {row, 0}, columns);
      }
    });

/// A mixture of experts' router: each token's likeliest experts, with weights that sum to 1.
inline const auto route =
    kernel("route", [](In<FP32, T, kExperts> logits, Out<FP32, T, kChosenExperts> weights,
                       Out<INT32, T, kChosenExperts> experts) {
      for (Index t : grid(range(0, size(T), 16))) {
        const auto top = row_topk<kChosenExperts>(softmax(load<16, kExperts>(logits, {t, 0})));
        store(row_expand_div(top.values, row_sum(top.values)), {t, 0}, weights);
        store(top.indices, {t, 0}, experts);
      }
    });

/// The position of the largest element along the middle axis.
inline const auto middle_argmax =
    kernel("middle_argmax", [](In<FP32, B, M, N> in, Out<INT32, B, N> positions) {
      for (auto [b, j] : grid(size(B), range(0, size(N), 128)))
        store(col_argmax(load<M, 128>(in, {b, 0, j})), {b, j}, positions);
    });

}  // namespace gallery
