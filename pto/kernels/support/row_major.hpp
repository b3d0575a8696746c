// A kernel that takes one row at a time uses one element of each cache line of a transposed tensor.
// Copying the tensor in square tiles first uses them all.
#pragma once

#include <optional>

#include <pto/host/workspace.hpp>

namespace pto::detail {

/// The view itself, or a dense copy if it is large and another axis is its contiguous one. It lasts
/// for the launches queued during this object's life.
template <FloatElement T>
class RowMajor : public TensorView<T> {
 public:
  RowMajor(const Queue& queue, const TensorView<T>& view);

 private:
  std::optional<Workspace<T>> copy_;
};

}  // namespace pto::detail
