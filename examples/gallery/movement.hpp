// Kernels that take their elements from other places than they put them.
#pragma once

#include <array>

#include "examples/gallery/dimensions.hpp"

namespace gallery {

/// The second derivative, to fourth order.
inline constexpr std::array kStencil{-1.0 / 12, 4.0 / 3, -5.0 / 2, 4.0 / 3, -1.0 / 12};

inline const auto transpose_matrix =
    kernel("transpose_matrix", [](In<BF16, M, N> in, Out<BF16, N, M> out) {
      for (auto [i, j] : grid(range(0, size(M), 128), range(0, size(N), 128)))
        store(transpose(load<128, 128>(in, {i, j})), {j, i}, out);
    });

/// Five shifted loads, with zeros past both ends.
template <class E>
inline const auto stencil_1d = kernel("stencil_1d", [](In<E, N> in, Out<E, N> out) {
  for (Index i : grid(range(0, size(N), 1024))) {
    Tile<1, 1024, FP32> sum = zeros<1, 1024, FP32>();
    for (int k = 0; k < 5; ++k)
      sum += kStencil[k] * cast<FP32>(load<1, 1024>(in, {i + k - 2}, {.fill = 0}));
    store(cast<E>(sum), {i}, out);
  }
});

/// Nine shifted loads, with zeros past every edge.
inline const auto stencil_2d =
    kernel("stencil_2d", [](In<FP32, M, N> in, In<FP32, 3, 3> weights, Out<FP32, M, N> out) {
      for (auto [i, j] : grid(range(0, size(M), 16), range(0, size(N), 128))) {
        Tile<16, 128, FP32> sum = zeros<16, 128, FP32>();
        for (int r = 0; r < 3; ++r)
          for (int c = 0; c < 3; ++c)
            sum += read(weights, {r, c}) * load<16, 128>(in, {i + r - 1, j + c - 1}, {.fill = 0});
        store(sum, {i, j}, out);
      }
    });

/// Each token's row of the table.
inline const auto embedding =
    kernel("embedding", [](In<BF16, V, N> table, In<INT64, T> tokens, Out<BF16, T, N> out) {
      for (Index t : grid(range(0, size(T), 8)))
        store(gather_rows<N>(table, load<8, 1>(tokens, {t})), {t, 0}, out);
    });

}  // namespace gallery
