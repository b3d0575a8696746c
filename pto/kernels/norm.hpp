// RMSNorm and LayerNorm over the last dimension of a tensor of any rank. Weights, biases and their
// gradients are vectors of that length, and every other tensor has the shape of `x`. An output may
// be one of the inputs. For FP32 vectors beside 16-bit rows, name both types: `rms_norm<BF16,
// FP32>`.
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
template <FloatElement T, detail::SameOrWide<T> W = T>
void rms_norm(const Queue& queue, const TensorView<T>& x, const OptionalView<W>& weight,
              const TensorView<T>& out, const NormOptions& options = {});

template <FloatElement T, detail::SameOrWide<T> W = T>
void rms_norm_backward(const Queue& queue, const TensorView<T>& x, const OptionalView<W>& weight,
                       const TensorView<T>& grad_out, const TensorView<T>& grad_x,
                       const OptionalView<W>& grad_weight, const NormOptions& options = {});

/// Stores `x + residual` in `sum`, and the `rms_norm` of that rounded sum in `out`.
template <FloatElement T, detail::SameOrWide<T> W = T>
void add_rms_norm(const Queue& queue, const TensorView<T>& x, const TensorView<T>& residual,
                  const OptionalView<W>& weight, const TensorView<T>& sum, const TensorView<T>& out,
                  const NormOptions& options = {});

/// `grad_x` is the gradient of `residual` too. If nothing else used `sum`, there is no `grad_sum`:
/// call `rms_norm_backward` on `sum`.
template <FloatElement T, detail::SameOrWide<T> W = T>
void add_rms_norm_backward(const Queue& queue, const TensorView<T>& sum,
                           const OptionalView<W>& weight, const TensorView<T>& grad_sum,
                           const TensorView<T>& grad_out, const TensorView<T>& grad_x,
                           const OptionalView<W>& grad_weight, const NormOptions& options = {});

/// `(x - mean(x)) / sqrt(variance(x) + epsilon) * weight + bias`, with the biased variance.
template <FloatElement T, detail::SameOrWide<T> W = T>
void layer_norm(const Queue& queue, const TensorView<T>& x, const OptionalView<W>& weight,
                const OptionalView<W>& bias, const TensorView<T>& out,
                const NormOptions& options = {});

template <FloatElement T, detail::SameOrWide<T> W = T>
void layer_norm_backward(const Queue& queue, const TensorView<T>& x, const OptionalView<W>& weight,
                         const TensorView<T>& grad_out, const TensorView<T>& grad_x,
                         const OptionalView<W>& grad_weight, const OptionalView<W>& grad_bias,
                         const NormOptions& options = {});

// The tangents of the kernels above, with `d_` before the name of each.

template <FloatElement T, detail::SameOrWide<T> W = T>
void rms_norm_jvp(const Queue& queue, const TensorView<T>& x, const OptionalView<W>& weight,
                  const OptionalView<T>& d_x, const OptionalView<W>& d_weight,
                  const TensorView<T>& d_out, const NormOptions& options = {});

template <FloatElement T, detail::SameOrWide<T> W = T>
void rms_norm_backward_jvp(const Queue& queue, const TensorView<T>& x,
                           const OptionalView<W>& weight, const TensorView<T>& grad_out,
                           const OptionalView<T>& d_x, const OptionalView<W>& d_weight,
                           const OptionalView<T>& d_grad_out, const TensorView<T>& d_grad_x,
                           const OptionalView<W>& d_grad_weight, const NormOptions& options = {});

template <FloatElement T, detail::SameOrWide<T> W = T>
void add_rms_norm_jvp(const Queue& queue, const TensorView<T>& sum, const OptionalView<W>& weight,
                      const OptionalView<T>& d_x, const OptionalView<T>& d_residual,
                      const OptionalView<W>& d_weight, const TensorView<T>& d_sum,
                      const TensorView<T>& d_out, const NormOptions& options = {});

template <FloatElement T, detail::SameOrWide<T> W = T>
void add_rms_norm_backward_jvp(const Queue& queue, const TensorView<T>& sum,
                               const OptionalView<W>& weight, const TensorView<T>& grad_out,
                               const OptionalView<T>& d_sum, const OptionalView<W>& d_weight,
                               const OptionalView<T>& d_grad_sum, const OptionalView<T>& d_grad_out,
                               const TensorView<T>& d_grad_x, const OptionalView<W>& d_grad_weight,
                               const NormOptions& options = {});

template <FloatElement T, detail::SameOrWide<T> W = T>
void layer_norm_jvp(const Queue& queue, const TensorView<T>& x, const OptionalView<W>& weight,
                    const OptionalView<T>& d_x, const OptionalView<W>& d_weight,
                    const OptionalView<W>& d_bias, const TensorView<T>& d_out,
                    const NormOptions& options = {});

template <FloatElement T, detail::SameOrWide<T> W = T>
void layer_norm_backward_jvp(const Queue& queue, const TensorView<T>& x,
                             const OptionalView<W>& weight, const TensorView<T>& grad_out,
                             const OptionalView<T>& d_x, const OptionalView<W>& d_weight,
                             const OptionalView<T>& d_grad_out, const TensorView<T>& d_grad_x,
                             const OptionalView<W>& d_grad_weight,
                             const OptionalView<W>& d_grad_bias, const NormOptions& options = {});

}  // namespace pto::kernels
