// Matrix products with something more to them.
#pragma once

#include <numbers>

#include "examples/gallery/dimensions.hpp"

namespace gallery {

inline constexpr Dim<"G + 1"> G1;
inline constexpr Dim<"K / 2"> K2;
inline constexpr Dim<"N / 128"> NB;

/// A linear layer and GELU. The whole sum over K is one product.
inline const auto linear_gelu = kernel(
    "linear_gelu",
    [](In<BF16, M, K> x, In<BF16, N, K> weight, In<BF16, N> bias, Out<BF16, M, N> out) {
      for (auto [i, j] : grid(range(0, size(M), 128), range(0, size(N), 256))) {
        const auto sum = matmul(load<128, K>(x, {i, 0}), transpose(load<256, K>(weight, {j, 0})));
        const Tile<128, 256, FP32> y = col_expand_add(sum, cast<FP32>(load<1, 256>(bias, {j})));
        const auto inner =
            std::numbers::inv_sqrtpi * std::numbers::sqrt2 * y * (1 + 0.044715 * y * y);
        store(cast<BF16>(0.5 * y * (1 + tanh(inner))), {i, j}, out);
      }
    },
    {.approximate_functions = true});

/// A mixture of experts: the rows from `offsets[g]` up to `offsets[g + 1]` take weight `g`.
inline const auto grouped_product = kernel(
    "grouped_product",
    [](In<BF16, M, K> x, In<BF16, G, K, N> weights, In<INT64, G1> offsets, Out<BF16, M, N> out) {
      for (auto [g, j] : grid(size(G), range(0, size(N), 256))) {
        const Index end = read(offsets, {g + 1});
        for (Index i : range(read(offsets, {g}), end, 128))
          store(cast<BF16>(matmul(load<128, K>(x, {i, 0}, {.valid_rows = end - i}),
                                  load<K, 256>(weights, {g, 0, j}))),
                {i, j}, out);
      }
    });

/// A few rows times weights of four bits, from -8 to 7. A group of 128 along K has one scale, and
/// 64 bytes, whose low halves are its first 64 weights.
inline const auto int4_product = kernel(
    "int4_product",
    [](In<BF16, M, K> x, In<UINT8, N, K2> weight, In<FP32, G, N> scales, Out<BF16, M, N> out) {
      for (auto [i, j] : grid(range(0, size(M), 16), range(0, size(N), 64))) {
        Tile<16, 64, FP32> sum = zeros<16, 64, FP32>();
        for (Index g : range(size(G))) {
          const Tile<64, 64, INT32> bytes = cast<INT32>(load<64, 64>(weight, {j, 64 * g}));
          const auto scale = transpose(load<1, 64>(scales, {g, j}));
          for (int half = 0; half < 2; ++half) {
            const auto weights = row_expand_mul(cast<FP32>((bytes >> 4 * half & 15) - 8), scale);
            sum = matmul_acc(sum, load<16, 64>(x, {i, 128 * g + 64 * half}),
                             transpose(cast<BF16>(weights)));
          }
        }
        store(cast<BF16>(sum), {i, j}, out);
      }
    });

/// FP8, with a scale for each 128 elements of a row of `x`, and for each 128 x 128 of the weight.
inline const auto block_scaled_product =
    kernel("block_scaled_product", [](In<FP8_E4M3, M, K> x, In<FP8_E4M3, N, K> weight,
                                      In<FP32, M, G> x_scales, In<FP32, NB, G> weight_scales,
                                      Out<BF16, M, N> out) {
      for (auto [i, j] : grid(range(0, size(M), 128), range(0, size(N), 128))) {
        Tile<128, 128, FP32> sum = zeros<128, 128, FP32>();
        for (Index g : range(size(G))) {
          const auto scale = load<128, 1>(x_scales, {i, g}) * read(weight_scales, {j / 128, g});
          const auto product = matmul(load<128, 128>(x, {i, 128 * g}),
                                      transpose(load<128, 128>(weight, {j, 128 * g})));
          sum = fma(product, row_expand<128>(scale), sum);
        }
        store(cast<BF16>(sum), {i, j}, out);
      }
    });

}  // namespace gallery
