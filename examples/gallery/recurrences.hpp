// Kernels in which each result depends on the one before.
#pragma once

#include <tuple>

#include "examples/gallery/dimensions.hpp"

namespace gallery {

inline constexpr int kStates = 16;

/// The running sum along each row.
inline const auto cumsum = kernel("cumsum", [](In<FP32, M, N> in, Out<FP32, M, N> out) {
  for (Index row : grid(size(M))) store(row_cumsum(load<1, N>(in, {row, 0})), {row, 0}, out);
});

/// h = a * h + x along each row, as a scan: two steps in turn are again such a step.
inline const auto row_recurrence =
    kernel("row_recurrence", [](In<FP32, M, T> a, In<FP32, M, T> x, Out<FP32, M, T> out) {
      for (Index row : grid(size(M))) {
        const auto [decay, h] = row_scan(
            std::tuple{load<1, T>(a, {row, 0}), load<1, T>(x, {row, 0})},
            [](auto a1, auto x1, auto a2, auto x2) { return std::tuple{a1 * a2, a2 * x1 + x2}; });
        store(h, {row, 0}, out);
      }
    });

/// h = a * h + x along the middle axis, one step at a time.
inline const auto time_recurrence =
    kernel("time_recurrence", [](In<FP32, B, T, N> a, In<FP32, B, T, N> x, Out<FP32, B, T, N> out) {
      for (auto [b, j] : grid(size(B), range(0, size(N), 128))) {
        Tile<1, 128, FP32> h = zeros<1, 128, FP32>();
        for (Index t : range(size(T))) {
          h = load<1, 128>(a, {b, t, j}) * h + load<1, 128>(x, {b, t, j});
          store(h, {b, t, j}, out);
        }
      }
    });

/// Mamba's scan. Each channel has a state h = exp(step * rate) * h + step * x * entry, and gives
/// its dot product with `readout`.
inline const auto selective_scan =
    kernel("selective_scan", [](In<FP32, B, T, N> x, In<FP32, B, T, N> steps,
                                In<FP32, N, kStates> rates, In<FP32, B, T, kStates> entry,
                                In<FP32, B, T, kStates> readout, Out<FP32, B, T, N> out) {
      for (auto [b, j] : grid(size(B), range(0, size(N), 64))) {
        const auto rate = load<64, kStates>(rates, {j, 0});
        Tile<64, kStates, FP32> h = zeros<64, kStates, FP32>();
        for (Index t : range(size(T))) {
          const auto step = transpose(load<1, 64>(steps, {b, t, j}));
          const auto input = row_expand<kStates>(step * transpose(load<1, 64>(x, {b, t, j})));
          h = exp(row_expand_mul(rate, step)) * h +
              col_expand_mul(input, load<1, kStates>(entry, {b, t, 0}));
          const auto y = row_sum(col_expand_mul(h, load<1, kStates>(readout, {b, t, 0})));
          store(transpose(y), {b, t, j}, out);
        }
      }
    });

}  // namespace gallery
