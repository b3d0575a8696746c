// A GPU's copy engine takes only lines that start on 16 bytes, and feeds a product several times
// faster than anything else does. A factor that is read many times is worth copying for it.
#pragma once

#include <cstdint>

#include <pto/host/tensor.hpp>

namespace pto::detail {

/// A `[B, rows, columns]` factor itself, or a temporary copy of it with padded lines. Each element
/// is in `uses` products of numbers.
template <Element T>
TensorView<T> aligned_factor(const Queue& queue, const TensorView<T>& factor, std::int64_t uses);

}  // namespace pto::detail
