// Kernels that scale each row by a statistic of it.
#pragma once

#include "examples/gallery/dimensions.hpp"
#include "examples/gallery/softmax.hpp"

namespace gallery {

inline constexpr double kEpsilon = 1e-5;
inline constexpr int kLongestSegment = 2048;
inline constexpr int kHeadSize = 128;
inline constexpr int kHalfHead = kHeadSize / 2;

/// The softmax of each segment, which runs from its offset to the next.
inline const auto jagged_softmax =
    kernel("jagged_softmax", [](In<FP32, N> in, In<INT64, M> offsets, Out<FP32, N> out) {
      for (Index segment : grid(size(M) - 1)) {
        const Index start = read(offsets, {segment});
        const Index length = read(offsets, {segment + 1}) - start;
        check(length <= kLongestSegment, "segment {} has {} elements", segment, length);
        store(softmax(load<1, kLongestSegment>(in, {start}, {.valid_cols = length})), {start}, out);
      }
    });

/// RMSNorm of each head of the queries or the keys, and then the rotation of its two halves.
inline const auto qk_norm_rope =
    kernel("qk_norm_rope", [](In<BF16, T, H, kHeadSize> in, In<BF16, kHeadSize> weight,
                              In<FP32, T, kHalfHead> cosines, In<FP32, T, kHalfHead> sines,
                              Out<BF16, T, H, kHeadSize> out) {
      for (Index t : grid(size(T))) {
        const auto low = cast<FP32>(load<H, kHalfHead>(in, {t, 0, 0}));
        const auto high = cast<FP32>(load<H, kHalfHead>(in, {t, 0, kHalfHead}));
        const auto scale = rsqrt(row_sum(low * low + high * high) / kHeadSize + kEpsilon);
        const auto normalised = [&](const auto& half, int start) {
          return col_expand_mul(row_expand_mul(half, scale),
                                cast<FP32>(load<1, kHalfHead>(weight, {start})));
        };
        const auto a = normalised(low, 0);
        const auto b = normalised(high, kHalfHead);
        const auto c = load<1, kHalfHead>(cosines, {t, 0});
        const auto s = load<1, kHalfHead>(sines, {t, 0});
        store(cast<BF16>(col_expand_mul(a, c) - col_expand_mul(b, s)), {t, 0, 0}, out);
        store(cast<BF16>(col_expand_mul(b, c) + col_expand_mul(a, s)), {t, 0, kHalfHead}, out);
      }
    });

/// Each row as INT8, with the scale that takes its largest magnitude to 127.
inline const auto quantise =
    kernel("quantise", [](In<BF16, M, N> in, Out<INT8, M, N> out, Out<FP32, M> scales) {
      for (Index row : grid(size(M))) {
        const auto x = cast<FP32>(load<1, N>(in, {row, 0}));
        const auto scale = max(item(row_max(abs(x))), kEpsilon) / 127;
        store(cast<INT8>(rint(x / scale)), {row, 0}, out);
        write(scale, {row}, scales);
      }
    });

/// RMSNorm as it is usually written in Triton: two loops over chunks of a row.
inline const auto chunked_rms_norm =
    kernel("chunked_rms_norm", [](In<BF16, M, N> in, In<BF16, N> weight, Out<BF16, M, N> out) {
      for (Index row : grid(size(M))) {
        Tile<1, 1024, FP32> squares = zeros<1, 1024, FP32>();
        for (Index j : range(0, size(N), 1024)) {
          const auto x = cast<FP32>(load<1, 1024>(in, {row, j}, {.fill = 0}));
          squares += x * x;
        }
        const auto scale = rsqrt(item(row_sum(squares)) / cast<FP32>(size(N)) + kEpsilon);
        for (Index j : range(0, size(N), 1024)) {
          const auto x = cast<FP32>(load<1, 1024>(in, {row, j}));
          store(cast<BF16>(x * scale * cast<FP32>(load<1, 1024>(weight, {j}))), {row, j}, out);
        }
      }
    });

}  // namespace gallery
