// Ten kernels that users of Triton, Helion and Liger write, each in the obvious way and not tuned.
#pragma once

#include <pto/ad.hpp>

#include "bench/advice/rig.hpp"

namespace advice {

// Liger's GroupNorm. A group is C channels of N pixels.
inline const auto group_norm = kernel("group_norm", [](In<BF16, B, G, C, N> in,
                                                       In<FP32, G, C> weight, In<FP32, G, C> bias,
                                                       Out<BF16, B, G, C, N> out) {
  for (auto [b, g] : grid(size(B), size(G))) {
    const auto x = cast<FP32>(load<C, N>(in, {b, g, 0, 0}));
    const auto count = cast<FP32>(size(C) * size(N));
    const auto centred = x - item(col_sum(row_sum(x))) / count;
    const auto scale = rsqrt(item(col_sum(row_sum(centred * centred))) / count + 1e-5);
    const auto y = row_expand_mul(centred * scale, transpose(load<1, C>(weight, {g, 0})));
    store(cast<BF16>(row_expand_add(y, transpose(load<1, C>(bias, {g, 0})))), {b, g, 0, 0}, out);
  }
});

// Liger's sparsemax.
inline const auto sparsemax = kernel("sparsemax", [](In<FP32, M, N> in, Out<FP32, M, N> out) {
  for (Index i : grid(size(M))) {
    const auto x = load<1, N>(in, {i, 0});
    const auto sorted = row_sort(x).values;
    const auto kept = 1 + cast<FP32>(col_index<1, N>() + 1) * sorted > row_cumsum(sorted);
    const auto tau = (row_sum(where(kept, sorted, 0)) - 1) / row_sum(cast<FP32>(kept));
    store(maximum(row_expand_sub(x, tau), 0), {i, 0}, out);
  }
});

template <class X>
auto log_probabilities(const X& x) {
  const auto top = row_max(x);
  return row_expand_sub(x, top + log(row_sum(row_expand_expdif(x, top))));
}

// Liger's Jensen-Shannon divergence from logits, with the student's gradient.
inline const auto jsd = kernel("jsd", [](In<BF16, M, V> student, In<BF16, M, V> teacher,
                                         Out<FP32, M> loss, Out<BF16, M, V> gradient) {
  for (Index i : grid(size(M))) {
    const Tile<1, V, FP32> log_p = log_probabilities(cast<FP32>(load<1, V>(teacher, {i, 0})));
    const auto divergence = [&](const Tile<1, V, FP32>& x) {
      const auto log_q = log_probabilities(x);
      const auto log_m = log(0.5 * (exp(log_p) + exp(log_q)));
      return 0.5 * row_sum(exp(log_p) * (log_p - log_m) + exp(log_q) * (log_q - log_m));
    };
    const auto [value, slope] =
        ad::vjp(divergence, cast<FP32>(load<1, V>(student, {i, 0})), full<1, 1, FP32>(1));
    store(value, {i}, loss);
    store(cast<BF16>(slope), {i, 0}, gradient);
  }
});

// The backward pass of Liger's dynamic tanh, gamma * tanh(alpha * x) + beta.
inline const auto dyt_backward =
    kernel("dyt_backward",
           [](In<BF16, M, N> in, In<BF16, M, N> upstream, In<FP32, 1> alpha, In<BF16, N> gamma,
              Out<BF16, M, N> dx, Out<FP32, 1> dalpha, Out<FP32, N> dgamma, Out<FP32, N> dbeta) {
             for (Index i : grid(size(M))) {
               const auto x = cast<FP32>(load<1, N>(in, {i, 0}));
               const auto dy = cast<FP32>(load<1, N>(upstream, {i, 0}));
               const auto a = read(alpha, {0});
               const auto t = tanh(a * x);
               const auto inner = dy * cast<FP32>(load<1, N>(gamma, {0})) * (1 - t * t);
               store(cast<BF16>(inner * a), {i, 0}, dx);
               grid_sum(row_sum(inner * x), {0}, dalpha);
               grid_sum(dy * t, {0}, dgamma);
               grid_sum(dy, {0}, dbeta);
             }
           });

// Mamba's short causal convolution and SiLU, with channels last, as in flash-linear-attention.
inline const auto causal_conv = kernel(
    "causal_conv",
    [](In<BF16, B, T, C> in, In<BF16, C, 4> weight, In<BF16, C> bias, Out<BF16, B, T, C> out) {
      for (auto [b, t, c] : grid(size(B), range(0, size(T), 32), range(0, size(C), 128))) {
        Tile<32, 128, FP32> y = col_expand<32>(cast<FP32>(load<1, 128>(bias, {c}, {.fill = 0})));
        for (int k = 0; k < 4; ++k)
          y += col_expand_mul(cast<FP32>(load<32, 128>(in, {b, t + k - 3, c}, {.fill = 0})),
                              cast<FP32>(transpose(load<128, 1>(weight, {c, k}, {.fill = 0}))));
        store(cast<BF16>(y * sigmoid(y)), {b, t, c}, out);
      }
    });

// vLLM's SiLU-and-multiply with FP8 quantisation in groups of 128.
inline const auto swiglu_fp8 =
    kernel("swiglu_fp8",
           [](In<BF16, M, 2, G, 128> in, Out<FP8_E4M3, M, G, 128> out, Out<FP32, M, G> scales) {
             for (Index i : grid(size(M))) {
               const auto gate = cast<FP32>(load<G, 128>(in, {i, 0, 0, 0}));
               const auto y = gate * sigmoid(gate) * cast<FP32>(load<G, 128>(in, {i, 1, 0, 0}));
               const auto scale = maximum(row_max(abs(y)), 1e-10) / 448;
               store(cast<FP8_E4M3>(row_expand_div(y, scale)), {i, 0, 0}, out);
               store(transpose(scale), {i, 0}, scales);
             }
           });

// A mixture of experts' combine: each token's weighted sum of its eight experts' rows.
inline const auto moe_combine = kernel(
    "moe_combine",
    [](In<BF16, M, N> rows, In<INT32, T, 8> slots, In<FP32, T, 8> weights, Out<BF16, T, N> out) {
      for (Index t : grid(size(T))) {
        const auto picked = cast<FP32>(gather_rows<N>(rows, load<1, 8>(slots, {t, 0})));
        store(cast<BF16>(col_sum(row_expand_mul(picked, transpose(load<1, 8>(weights, {t, 0}))))),
              {t, 0}, out);
      }
    });

// Helion's jagged mean: the mean of each bag's rows.
inline const auto jagged_mean =
    kernel("jagged_mean", [](In<FP32, M, N> in, In<INT64, G> offsets, Out<FP32, B, N> out) {
      for (auto [b, j] : grid(size(B), range(0, size(N), 128))) {
        const Index start = read(offsets, {b}), end = read(offsets, {b + 1});
        Tile<1, 128, FP32> sum = zeros<1, 128, FP32>();
        for (Index i : range(start, end, 32))
          sum += col_sum(load<32, 128>(in, {i, j}, {.valid_rows = end - i, .fill = 0}));
        store(sum / cast<FP32>(max(end - start, 1)), {b, j}, out);
      }
    });

// Causal linear attention in chunks of 64, with a carried state, as in flash-linear-attention.
inline const auto linear_attention =
    kernel("linear_attention", [](In<BF16, B, T, 128> q, In<BF16, B, T, 128> k,
                                  In<BF16, B, T, 128> v, Out<BF16, B, T, 128> out) {
      for (auto [b, j] : grid(size(B), range(0, 128, 64))) {
        Tile<128, 64, FP32> state = zeros<128, 64, FP32>();
        for (Index t : range(0, size(T), 64)) {
          const auto queries = load<64, 128>(q, {b, t, 0}, {.fill = 0});
          const auto keys = transpose(load<64, 128>(k, {b, t, 0}, {.fill = 0}));
          const auto values = load<64, 64>(v, {b, t, j}, {.fill = 0});
          const auto scores = where(tri<64, 64, Bool>(), matmul(queries, keys), 0);
          const auto y = matmul_acc(matmul(queries, cast<BF16>(state)), cast<BF16>(scores), values);
          store(cast<BF16>(y * 0.088388), {b, t, j}, out);
          state = matmul_acc(state, keys, values);
        }
      }
    });

// The gate and up projections of a SwiGLU block in one kernel.
inline const auto gated_product = kernel("gated_product", [](In<BF16, M, K> in, In<BF16, N, K> gate,
                                                             In<BF16, N, K> up,
                                                             Out<BF16, M, N> out) {
  for (auto [i, j] : grid(range(0, size(M), 128), range(0, size(N), 128))) {
    const auto x = load<128, K>(in, {i, 0});
    const auto g = matmul(x, transpose(load<128, K>(gate, {j, 0})));
    store(cast<BF16>(g * sigmoid(g) * matmul(x, transpose(load<128, K>(up, {j, 0})))), {i, j}, out);
  }
});

}  // namespace advice
