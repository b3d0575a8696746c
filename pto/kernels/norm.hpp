// RMSNorm and LayerNorm over the last dimension of a tensor of any rank. Weights, biases and their
// gradients are vectors of that length, and every other tensor has the shape of `x`. An output may
// be one of the inputs.
//
// A backward kernel finds each row's statistics again, so nothing but `x` need be saved for it. It
// overwrites the gradients of the weight and bias with sums that are the same on every run.
#pragma once

#include <pto/kernels/optional_view.hpp>

namespace pto::kernels {

struct NormOptions {
  double epsilon = 1e-5;
};

/// `x / sqrt(mean(x * x) + epsilon) * weight`.
template <FloatElement T>
void rms_norm(const Queue& queue, const TensorView<T>& x, const OptionalView<T>& weight,
              const TensorView<T>& out, const NormOptions& options = {});

template <FloatElement T>
void rms_norm_backward(const Queue& queue, const TensorView<T>& x, const OptionalView<T>& weight,
                       const TensorView<T>& grad_out, const TensorView<T>& grad_x,
                       const OptionalView<T>& grad_weight, const NormOptions& options = {});

/// Stores `x + residual` in `sum`, and the `rms_norm` of that rounded sum in `out`.
template <FloatElement T>
void add_rms_norm(const Queue& queue, const TensorView<T>& x, const TensorView<T>& residual,
                  const OptionalView<T>& weight, const TensorView<T>& sum, const TensorView<T>& out,
                  const NormOptions& options = {});

/// `grad_x` is the gradient of `residual` too. If nothing else used `sum`, there is no `grad_sum`:
/// call `rms_norm_backward` on `sum`.
template <FloatElement T>
void add_rms_norm_backward(const Queue& queue, const TensorView<T>& sum,
                           const OptionalView<T>& weight, const TensorView<T>& grad_sum,
                           const TensorView<T>& grad_out, const TensorView<T>& grad_x,
                           const OptionalView<T>& grad_weight, const NormOptions& options = {});

/// `(x - mean(x)) / sqrt(variance(x) + epsilon) * weight + bias`, with the biased variance.
template <FloatElement T>
void layer_norm(const Queue& queue, const TensorView<T>& x, const OptionalView<T>& weight,
                const OptionalView<T>& bias, const TensorView<T>& out,
                const NormOptions& options = {});

template <FloatElement T>
void layer_norm_backward(const Queue& queue, const TensorView<T>& x, const OptionalView<T>& weight,
                         const TensorView<T>& grad_out, const TensorView<T>& grad_x,
                         const OptionalView<T>& grad_weight, const OptionalView<T>& grad_bias,
                         const NormOptions& options = {});

// The tangents of the kernels above, with `d_` before the name of each.

template <FloatElement T>
void rms_norm_jvp(const Queue& queue, const TensorView<T>& x, const OptionalView<T>& weight,
                  const OptionalView<T>& d_x, const OptionalView<T>& d_weight,
                  const TensorView<T>& d_out, const NormOptions& options = {});

template <FloatElement T>
void rms_norm_backward_jvp(const Queue& queue, const TensorView<T>& x,
                           const OptionalView<T>& weight, const TensorView<T>& grad_out,
                           const OptionalView<T>& d_x, const OptionalView<T>& d_weight,
                           const OptionalView<T>& d_grad_out, const TensorView<T>& d_grad_x,
                           const OptionalView<T>& d_grad_weight, const NormOptions& options = {});

template <FloatElement T>
void add_rms_norm_jvp(const Queue& queue, const TensorView<T>& sum, const OptionalView<T>& weight,
                      const OptionalView<T>& d_x, const OptionalView<T>& d_residual,
                      const OptionalView<T>& d_weight, const TensorView<T>& d_sum,
                      const TensorView<T>& d_out, const NormOptions& options = {});

template <FloatElement T>
void add_rms_norm_backward_jvp(const Queue& queue, const TensorView<T>& sum,
                               const OptionalView<T>& weight, const TensorView<T>& grad_out,
                               const OptionalView<T>& d_sum, const OptionalView<T>& d_weight,
                               const OptionalView<T>& d_grad_sum, const OptionalView<T>& d_grad_out,
                               const TensorView<T>& d_grad_x, const OptionalView<T>& d_grad_weight,
                               const NormOptions& options = {});

template <FloatElement T>
void layer_norm_jvp(const Queue& queue, const TensorView<T>& x, const OptionalView<T>& weight,
                    const OptionalView<T>& d_x, const OptionalView<T>& d_weight,
                    const OptionalView<T>& d_bias, const TensorView<T>& d_out,
                    const NormOptions& options = {});

template <FloatElement T>
void layer_norm_backward_jvp(const Queue& queue, const TensorView<T>& x,
                             const OptionalView<T>& weight, const TensorView<T>& grad_out,
                             const OptionalView<T>& d_x, const OptionalView<T>& d_weight,
                             const OptionalView<T>& d_grad_out, const TensorView<T>& d_grad_x,
                             const OptionalView<T>& d_grad_weight,
                             const OptionalView<T>& d_grad_bias, const NormOptions& options = {});

}  // namespace pto::kernels
