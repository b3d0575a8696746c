#pragma once

#include <cstdint>

#include <pto/kernels/optional_view.hpp>

namespace pto::kernels {

struct CeHvpOptions {
  /// Positions with this label are not counted and not read, and their output is zero.
  std::int64_t ignore_index = -100;
  /// Position t takes label t + 1, and the last position of each sequence is ignored.
  bool shift = false;
  /// [1]: n, for a batch of which these positions are only a part.
  OptionalView<INT64> count = std::nullopt;
};

/// The Hessian of the mean cross-entropy with respect to the logits, times `tangent`:
/// `p * (u - sum(p * u)) / n` per position, with `p = softmax(logits)` and n counted positions.
///
/// Shapes are [N, V] with labels [N], or [B, T, V] with labels [B, T]. `out` may be `tangent` or
/// `logits` itself. A counted label outside [0, V) is an error and leaves `out` untouched.
template <FloatElement T>
void ce_hvp(const Queue& queue, const TensorView<T>& logits, const TensorView<T>& tangent,
            const TensorView<INT64>& labels, const TensorView<T>& out,
            const CeHvpOptions& options = {});

/// The same with an FP32 tangent and result, for logits of 16 bits.
template <FloatElement T, detail::SameOrWide<T> U>
  requires(!std::same_as<T, U>)
void ce_hvp(const Queue& queue, const TensorView<T>& logits, const TensorView<U>& tangent,
            const TensorView<INT64>& labels, const TensorView<U>& out,
            const CeHvpOptions& options = {});

}  // namespace pto::kernels
