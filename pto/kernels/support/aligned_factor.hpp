// A GPU's copy engine takes only lines that start on 16 bytes, and feeds a product several times
// faster than anything else does. A factor that is read many times is worth copying for it.
#pragma once

#include <cstdint>
#include <optional>

#include <pto/host/workspace.hpp>

namespace pto::detail {

/// A `[B, rows, columns]` factor itself, or a copy of it with padded lines. It lasts for the
/// launches queued during this object's life.
template <Element T>
class AlignedFactor : public TensorView<T> {
 public:
  /// Each element is in `uses` products of numbers.
  AlignedFactor(const Queue& queue, const TensorView<T>& factor, std::int64_t uses);

 private:
  std::optional<Workspace<T>> copy_;
};

}  // namespace pto::detail
