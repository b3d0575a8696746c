// Cross-entropy over a vocabulary that is split between ranks. Each rank sums its own columns, the
// ranks merge those few numbers for each position, and each then writes its own columns.
//
// `logits`, `tangent` and `out` are one rank's [B, T, V], for any V. Everything else has one
// number, or a stack of them, for each of the [B, T] positions.
#pragma once

#include <cstdint>

#include <pto/kernels/optional_view.hpp>

namespace pto::detail {

/// `sums` is [3, B, T]: the maximum m, `sum(exp(x - m))`, and then `sum(exp(x - m) * tangent)` or,
/// with no tangent, `sum(x - m)`. Where m is -inf the other two mean nothing.
///
/// Ignored positions are neither read nor written. Any other label must be less than the one
/// element of `vocabulary`, which counts the columns of all ranks.
template <FloatElement T>
void shard_sums(const Queue& queue, const TensorView<T>& logits,
                const kernels::OptionalView<T>& tangent, const TensorView<INT64>& labels,
                std::int64_t ignore_index, const TensorView<INT64>& vocabulary,
                const TensorView<accum_t<T>>& sums);

/// `exp(x - m) * scale * (tangent - mean)`, or zero where not `counted`. `terms` is m, scale, mean.
template <FloatElement T>
void shard_hvp(const Queue& queue, const TensorView<T>& logits, const TensorView<T>& tangent,
               const TensorView<Bool>& counted, const TensorView<accum_t<T>>& terms,
               const TensorView<T>& out);

/// `exp(x - m) * scale - spread`, less `peak` in the column that `columns` names if this rank has
/// it, or zero where not `counted`. `terms` is m, scale, spread, peak.
template <FloatElement T>
void shard_gradient(const Queue& queue, const TensorView<T>& logits,
                    const TensorView<INT64>& columns, const TensorView<Bool>& counted,
                    const TensorView<accum_t<T>>& terms, const TensorView<T>& out);

}  // namespace pto::detail
