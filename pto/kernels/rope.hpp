// Rotary position embedding.
#pragma once

#include <pto/kernels/optional_view.hpp>

namespace pto::kernels {

struct RopeOptions {
  /// Pair k is the elements 2k and 2k + 1 of a head, instead of k and k + D / 2.
  bool interleaved = false;
  /// Each token's row of the tables: [B, T], or [T]. Without it, token t takes row t.
  OptionalView<INT64> positions = std::nullopt;
};

/// Turns each pair (a, b) of each head into `(a * cos - b * sin, b * cos + a * sin)`.
///
/// `x` and `out` are [B, T, H, D] or [T, H, D], with an even D, and `out` may be `x`. The tables
/// are [positions, D / 2], in FP32 for 16-bit types. A position outside them is an error.
template <FloatElement T>
void rope(const Queue& queue, const TensorView<T>& x, const TensorView<accum_t<T>>& cos,
          const TensorView<accum_t<T>>& sin, const TensorView<T>& out,
          const RopeOptions& options = {});

/// The opposite rotation.
template <FloatElement T>
void rope_backward(const Queue& queue, const TensorView<T>& grad_out,
                   const TensorView<accum_t<T>>& cos, const TensorView<accum_t<T>>& sin,
                   const TensorView<T>& grad_x, const RopeOptions& options = {});

}  // namespace pto::kernels
