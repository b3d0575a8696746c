// Softmax and its logarithm over the last dimension. All of a call's tensors have one shape, of any
// rank, and the output may be any one of the inputs.
#pragma once

#include <pto/host/tensor.hpp>
#include <pto/kernels/optional_view.hpp>

namespace pto::kernels {

/// A row that is all -inf, or holds a NaN or +inf, gives NaN.
template <FloatElement T>
void softmax(const Queue& queue, const TensorView<T>& x, const TensorView<T>& out);

/// `out` is what `softmax` gave.
template <FloatElement T>
void softmax_backward(const Queue& queue, const TensorView<T>& out, const TensorView<T>& grad_out,
                      const TensorView<T>& grad_x);

template <FloatElement T>
void softmax_jvp(const Queue& queue, const TensorView<T>& out, const TensorView<T>& d_x,
                 const TensorView<T>& d_out);

template <FloatElement T>
void softmax_backward_jvp(const Queue& queue, const TensorView<T>& out,
                          const TensorView<T>& grad_out, const OptionalView<T>& d_out,
                          const OptionalView<T>& d_grad_out, const TensorView<T>& d_grad_x);

/// `(x - max) - log(sum(exp(x - max)))`, which a large common offset does not disturb.
template <FloatElement T>
void log_softmax(const Queue& queue, const TensorView<T>& x, const TensorView<T>& out);

/// `out` is what `log_softmax` gave.
template <FloatElement T>
void log_softmax_backward(const Queue& queue, const TensorView<T>& out,
                          const TensorView<T>& grad_out, const TensorView<T>& grad_x);

template <FloatElement T>
void log_softmax_jvp(const Queue& queue, const TensorView<T>& out, const TensorView<T>& d_x,
                     const TensorView<T>& d_out);

template <FloatElement T>
void log_softmax_backward_jvp(const Queue& queue, const TensorView<T>& out,
                              const TensorView<T>& grad_out, const OptionalView<T>& d_out,
                              const OptionalView<T>& d_grad_out, const TensorView<T>& d_grad_x);

}  // namespace pto::kernels
