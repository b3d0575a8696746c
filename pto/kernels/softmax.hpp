#pragma once

#include <pto/host/tensor.hpp>

namespace pto::kernels {

/// The softmax of each row of `x`, of any rank. `out` may be `x` itself. A row that is all -inf, or
/// holds a NaN or +inf, gives NaN.
template <FloatElement T>
void softmax(const Queue& queue, const TensorView<T>& x, const TensorView<T>& out);

}  // namespace pto::kernels
