// Reverse mode over a softmax's backward pass, which PyTorch's double backward asks for.
#pragma once

#include <pto/host/tensor.hpp>

namespace pto::detail {

/// The gradients by `out` and by `grad_out`, given `along`, the gradient by that pass's result.
template <FloatElement T>
void softmax_backward_vjp(const Queue& queue, bool is_log, const TensorView<T>& out,
                          const TensorView<T>& grad_out, const TensorView<T>& along,
                          const TensorView<T>& of_out, const TensorView<T>& of_grad_out);

}  // namespace pto::detail
