// A kernel that takes one row at a time uses one element of each cache line of a transposed tensor.
// Copying the tensor in square tiles first uses them all.
#pragma once

#include <pto/host/tensor.hpp>

namespace pto::detail {

/// The view itself, or a temporary dense copy if it is large and another axis is its contiguous
/// one.
template <FloatElement T>
TensorView<T> row_major(const Queue& queue, const TensorView<T>& view);

}  // namespace pto::detail
