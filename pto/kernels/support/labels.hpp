// The labels of a loss. Position t of sequence b has label t + shift.
#pragma once

#include <string_view>

#include <pto/pto.hpp>

namespace pto::detail::labelled {

inline constexpr Dim<"B"> B;
inline constexpr Dim<"T"> S;

using Labels = In<INT64, B, S>;

/// Refuses all but logits [N, V] with labels [N] and [B, T, V] with [B, T], on the queue's device.
void require_labels(std::string_view function, const Queue& queue, const Dimensions& logits,
                    const TensorView<INT64>& labels);

/// What a kernel needs to know of all its labels.
struct Census {
  Index counted;
  Index first_bad;  ///< Its sequence, above the 32 bits of its position.
  Scalar<Bool> are_valid;

  Census(const Labels& labels, const Index& shift, const Index& ignore_index,
         const Index& vocabulary);
};

/// How many labels count. Before a grid, a bad label fails the launch with nothing written.
Index count_checked(const Labels& labels, const Index& shift, const Index& ignore_index,
                    const Index& vocabulary);

template <class T>
Scalar<T> sum_of(const Tile<B, S, T>& values) {
  return item(col_sum(row_sum(values)));
}

}  // namespace pto::detail::labelled
