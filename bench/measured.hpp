// Kernels like those that pto-isa has timed on Ascend chips, beside the figures that it publishes
// under kernels/manual: in a2a3/gemm_performance, a2a3/topk and common/flash_atten.
#pragma once

#include <cmath>
#include <cstdint>

#include <pto/pto.hpp>
#include <pto/sim.hpp>

namespace bench::measured {

using namespace pto;

inline constexpr Dim<"M"> M;
inline constexpr Dim<"K"> K;
inline constexpr Dim<"N"> N;

struct Measurement {
  std::int64_t size;
  double microseconds;
  bool is_fitted = false;  ///< Constants of the machine were chosen with this one in view.
};

/// On an A3 with 24 cube cores. Loads into Mat were the busiest pipe in each.
inline constexpr Measurement kProducts[] = {
    {1536, 38.8, true}, {3072, 206.7}, {6144, 1506, true}, {7680, 3168}};
/// On an A3 with 48 vector cores. The size is the number of rows.
inline constexpr Measurement kSorts[] = {{2304, 161.375}, {3456, 238.819}, {4800, 324.106, true}};
/// On a 910B2 with 24 cube cores. The size is the number of queries, and of keys.
inline constexpr Measurement kAttentions[] = {{1024, 20.960},  {2048, 32.461},   {4096, 88.902},
                                              {8192, 292.626}, {16384, 909.058}, {32768, 3262.645}};

/// Multiplies in tiles of 128 x 256 x 64, and loads `Steps` of them at once. The chip's loads four.
template <int Steps>
void product(In<FP16, M, K> a, In<FP16, N, K> b, Out<FP32, M, N> c) {
  for (const auto [i, j] : grid(range(0, size(M), 128), range(0, size(N), 256))) {
    Tile<128, 256, FP32> sum = zeros<128, 256, FP32>();
    for (const Index k : range(0, size(K), 64 * Steps)) {
      const auto left = load<128, 64 * Steps>(a, {i, k});
      const auto right = load<256, 64 * Steps>(b, {j, k});
      for (int step = 0; step < Steps; ++step)
        sum = matmul_acc(sum, slice<128, 64>(left, {0, 64 * step}),
                         transpose(slice<256, 64>(right, {0, 64 * step})));
    }
    store(sum, {i, j}, c);
  }
}

inline void sort(In<FP32, M, 1024> x, Out<FP32, M, 1000> values, Out<INT32, M, 1000> columns) {
  for (const Index i : grid(size(M))) {
    const auto [top, places] = row_topk<1000>(load<1, 1024>(x, {i, 0}));
    store(top, {i, 0}, values);
    store(places, {i, 0}, columns);
  }
}

/// The plain loop of flash attention. The chip's runs its four stages on different keys at once.
inline void attention(In<FP16, M, 128> q, In<FP16, N, 128> k, In<FP16, N, 128> v,
                      Out<FP32, M, 128> out) {
  for (const Index i : grid(range(0, size(M), 128))) {
    const auto queries = load<128, 128>(q, {i, 0});
    Tile<128, 1, FP32> top = full<128, 1, FP32>(-INFINITY);
    Tile<128, 1, FP32> total = zeros<128, 1, FP32>();
    Tile<128, 128, FP32> sum = zeros<128, 128, FP32>();
    for (const Index j : range(0, size(N), 128)) {
      const Tile scores = matmul(queries, transpose(load<128, 128>(k, {j, 0}))) * 0.088388;
      const Tile new_top = maximum(top, row_max(scores));
      const Tile weights = row_expand_expdif(scores, new_top);
      const Tile decay = exp(top - new_top);
      total = total * decay + row_sum(weights);
      sum = matmul_acc(row_expand_mul(sum, decay), cast<FP16>(weights), load<128, 128>(v, {j, 0}));
      top = new_top;
    }
    store(row_expand_div(sum, total), {i, 0}, out);
  }
}

/// The same, but each trip multiplies the next keys and the last weights while it works out its
/// own.
inline void overlapped_attention(In<FP16, M, 128> q, In<FP16, N, 128> k, In<FP16, N, 128> v,
                                 Out<FP32, M, 128> out) {
  for (const Index i : grid(range(0, size(M), 128))) {
    const auto queries = load<128, 128>(q, {i, 0}, {.fill = 0});
    const auto scores_at = [&](const Index& j) {
      return matmul(queries, transpose(load<128, 128>(k, {j, 0}, {.fill = 0})));
    };
    const auto values_at = [&](const Index& j) { return load<128, 128>(v, {j, 0}, {.fill = 0}); };
    Tile<128, 1, FP32> top = full<128, 1, FP32>(-INFINITY);
    Tile<128, 1, FP32> total = zeros<128, 1, FP32>();
    Tile<128, 128, FP32> sum = zeros<128, 128, FP32>();
    Tile<128, 128, FP32> scores = scores_at(0) * 0.088388;
    Tile<128, 128, FP16> last_weights = zeros<128, 128, FP16>();
    for (const Index j : range(0, size(N), 128)) {
      const Tile next_scores = scores_at(j + 128);
      const Tile part = matmul(last_weights, values_at(j - 128));
      const Tile new_top = maximum(top, row_max(scores));
      const Tile weights = row_expand_expdif(scores, new_top);
      const Tile decay = exp(top - new_top);
      total = total * decay + row_sum(weights);
      last_weights = cast<FP16>(weights);
      scores = next_scores * 0.088388;
      sum = row_expand_mul(sum + part, decay);
      top = new_top;
    }
    sum = sum + matmul(last_weights, values_at(size(N) - 128));
    store(row_expand_div(sum, total), {i, 0}, out);
  }
}

template <class Function, class... Tensors>
sim::Profile time_of(Function function, const Tensors&... tensors) {
  const auto timed = kernel("measured", function);
  return sim::profile([&] { timed(Device{"sim"}, tensors...); }, {.timing_only = true});
}

template <class T>
Tensor<T> matrix(std::int64_t rows, std::int64_t cols) {
  return {Device{"sim"}, {rows, cols}};
}

template <int Steps>
sim::Profile time_product(std::int64_t side) {
  return time_of(product<Steps>, matrix<FP16>(side, side), matrix<FP16>(side, side),
                 matrix<FP32>(side, side));
}

inline sim::Profile time_sort(std::int64_t rows) {
  return time_of(sort, matrix<FP32>(rows, 1024), matrix<FP32>(rows, 1000),
                 matrix<INT32>(rows, 1000));
}

template <auto Attention>
sim::Profile time_attention(std::int64_t length) {
  return time_of(Attention, matrix<FP16>(length, 128), matrix<FP16>(length, 128),
                 matrix<FP16>(length, 128), matrix<FP32>(length, 128));
}

}  // namespace bench::measured
