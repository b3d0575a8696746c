// Kernels in which no element depends on another.
#pragma once

#include "examples/gallery/dimensions.hpp"

namespace gallery {

inline constexpr double kDropped = 0.1;
inline constexpr double kBeta1 = 0.9;
inline constexpr double kBeta2 = 0.999;
inline constexpr double kAdamEpsilon = 1e-8;
inline constexpr double kWeightDecay = 0.01;

/// Zeroes a random tenth, and scales the rest to keep the mean.
inline const auto dropout =
    kernel("dropout", [](In<BF16, M, N> in, Index seed, Out<BF16, M, N> out) {
      for (Index row : grid(size(M))) {
        const auto x = cast<FP32>(load<1, N>(in, {row, 0}));
        const auto bits = random<1, N>(seed, seed >> 32, 0, 0, row, 0);
        const auto uniform = cast<FP32>(bits & 0xffffff) * 0x1p-24;
        store(cast<BF16>(where(uniform < kDropped, 0, x / (1 - kDropped))), {row, 0}, out);
      }
    });

/// One step of AdamW, in place. Steps count from 1.
inline const auto adamw =
    kernel("adamw", [](In<FP32, N> gradient, Scalar<FP32> rate, Index step, InOut<FP32, N> weights,
                       InOut<FP32, N> means, InOut<FP32, N> squares) {
      const auto mean_bias = 1 - pow(kBeta1, cast<FP32>(step));
      const auto square_bias = 1 - pow(kBeta2, cast<FP32>(step));
      for (Index i : grid(range(0, size(N), 1024))) {
        const auto g = load<1, 1024>(gradient, {i});
        const auto m = kBeta1 * load<1, 1024>(means, {i}) + (1 - kBeta1) * g;
        const auto v = kBeta2 * load<1, 1024>(squares, {i}) + (1 - kBeta2) * g * g;
        const auto update = m / mean_bias / (sqrt(v / square_bias) + kAdamEpsilon);
        const auto w = load<1, 1024>(weights, {i});
        store(w - rate * (update + kWeightDecay * w), {i}, weights);
        store(m, {i}, means);
        store(v, {i}, squares);
      }
    });

}  // namespace gallery
