// Gated linear units: `activation(gate) * up`. All of a call's tensors have one shape, of any rank,
// and an output may be one of the inputs. `gate` and `up` may be the two halves of one tensor.
#pragma once

#include <pto/host/tensor.hpp>
#include <pto/kernels/optional_view.hpp>

namespace pto::kernels {

/// The activation is SiLU, `x * sigmoid(x)`.
template <FloatElement T>
void swiglu(const Queue& queue, const TensorView<T>& gate, const TensorView<T>& up,
            const TensorView<T>& out);

template <FloatElement T>
void swiglu_backward(const Queue& queue, const TensorView<T>& gate, const TensorView<T>& up,
                     const TensorView<T>& grad_out, const TensorView<T>& grad_gate,
                     const TensorView<T>& grad_up);

template <FloatElement T>
void swiglu_jvp(const Queue& queue, const TensorView<T>& gate, const TensorView<T>& up,
                const OptionalView<T>& d_gate, const OptionalView<T>& d_up,
                const TensorView<T>& d_out);

template <FloatElement T>
void swiglu_backward_jvp(const Queue& queue, const TensorView<T>& gate, const TensorView<T>& up,
                         const TensorView<T>& grad_out, const OptionalView<T>& d_gate,
                         const OptionalView<T>& d_up, const OptionalView<T>& d_grad_out,
                         const TensorView<T>& d_grad_gate, const TensorView<T>& d_grad_up);

struct GegluOptions {
  /// Uses `x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)))` for GELU.
  bool tanh_approximation = false;
};

/// The activation is GELU, `x / 2 * (1 + erf(x / sqrt(2)))`.
template <FloatElement T>
void geglu(const Queue& queue, const TensorView<T>& gate, const TensorView<T>& up,
           const TensorView<T>& out, const GegluOptions& options = {});

template <FloatElement T>
void geglu_backward(const Queue& queue, const TensorView<T>& gate, const TensorView<T>& up,
                    const TensorView<T>& grad_out, const TensorView<T>& grad_gate,
                    const TensorView<T>& grad_up, const GegluOptions& options = {});

template <FloatElement T>
void geglu_jvp(const Queue& queue, const TensorView<T>& gate, const TensorView<T>& up,
               const OptionalView<T>& d_gate, const OptionalView<T>& d_up,
               const TensorView<T>& d_out, const GegluOptions& options = {});

template <FloatElement T>
void geglu_backward_jvp(const Queue& queue, const TensorView<T>& gate, const TensorView<T>& up,
                        const TensorView<T>& grad_out, const OptionalView<T>& d_gate,
                        const OptionalView<T>& d_up, const OptionalView<T>& d_grad_out,
                        const TensorView<T>& d_grad_gate, const TensorView<T>& d_grad_up,
                        const GegluOptions& options = {});

}  // namespace pto::kernels
