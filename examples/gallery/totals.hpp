// Kernels in which many rows add to one result.
#pragma once

#include "examples/gallery/dimensions.hpp"
#include "examples/gallery/rows.hpp"
#include "examples/gallery/softmax.hpp"

namespace gallery {

/// A whole matrix as one tile, with no grid.
inline const auto sum_of_squares =
    kernel("sum_of_squares", [](In<BF16, M, N> in, Out<FP32, 1> total) {
      const auto v = cast<FP32>(load<M, N>(in, {0, 0}));
      store(col_sum(row_sum(v * v)), {0}, total);
    });

/// The sum of each column.
inline const auto bias_gradient = kernel("bias_gradient", [](In<BF16, M, N> dy, Out<FP32, N> db) {
  for (auto [i, j] : grid(range(0, size(M), 64), range(0, size(N), 128)))
    grid_sum(col_sum(load<64, 128>(dy, {i, j})), {j}, db);
});

/// The mean over rows of the KL divergence of the student's distribution from the teacher's.
inline const auto distillation_loss = kernel(
    "distillation_loss", [](In<BF16, M, V> student, In<BF16, M, V> teacher, Out<FP32, 1> loss) {
      for (Index row : grid(size(M))) {
        const auto log_q = log_softmax<1, V>(cast<FP32>(load<1, V>(student, {row, 0})));
        const auto log_p = log_softmax<1, V>(cast<FP32>(load<1, V>(teacher, {row, 0})));
        grid_sum(row_sum(exp(log_p) * (log_p - log_q)) / cast<FP32>(size(M)), {0}, loss);
      }
    });

/// Both gradients of RMSNorm in one launch.
inline const auto rms_norm_backward =
    kernel("rms_norm_backward", [](In<BF16, M, N> in, In<BF16, N> weight, In<BF16, M, N> upstream,
                                   Out<BF16, M, N> dx, Out<FP32, N> dweight) {
      for (Index row : grid(size(M))) {
        const auto x = cast<FP32>(load<1, N>(in, {row, 0}));
        const auto dy = cast<FP32>(load<1, N>(upstream, {row, 0}));
        const auto width = cast<FP32>(size(N));
        const auto scale = rsqrt(item(row_sum(x * x)) / width + kEpsilon);
        const auto normal = x * scale;
        const auto dnormal = dy * cast<FP32>(load<1, N>(weight, {0}));
        const auto along = item(row_sum(dnormal * normal)) / width;
        store(cast<BF16>((dnormal - normal * along) * scale), {row, 0}, dx);
        grid_sum(dy * normal, {0}, dweight);
      }
    });

/// Adds each token's gradient to its row of the table's. Tokens repeat, so the additions are
/// atomic.
inline const auto embedding_gradient = kernel(
    "embedding_gradient", [](In<FP32, T, N> dy, In<INT64, T> tokens, InOut<FP32, V, N> dtable) {
      for (Index t : grid(size(T)))
        atomic_add(load<1, N>(dy, {t, 0}), {read(tokens, {t}), 0}, dtable);
    });

}  // namespace gallery
