// The cross-entropy of logits [N, V] with labels [N], or of [B, T, V] with labels [B, T]. Losses
// and class weights are FP32 when the logits have 16 bits.
#pragma once

#include <cstdint>
#include <optional>

#include <pto/kernels/optional_view.hpp>

namespace pto::kernels {

enum class Reduction : std::uint8_t { none, mean, sum };

/// `Real` is the type of the loss.
template <FloatElement Real>
struct CrossEntropyOptions {
  /// The mean divides by the sum of the counted labels' weights, and is NaN if there are none.
  Reduction reduction = Reduction::mean;
  /// Positions with this label are not counted and not read. Their loss and gradient are zero.
  std::int64_t ignore_index = -100;
  /// Position t takes label t + 1, and the last position of each sequence is ignored.
  bool shift = false;
  /// The share of the target, from 0 to 1, that is spread evenly over all classes.
  double label_smoothing = 0;
  /// Adds `z_loss * logsumexp(logits)^2`, times its label's weight, to each counted position.
  double z_loss = 0;
  /// [V]. Without it every class weighs 1.
  OptionalView<Real> class_weights = std::nullopt;
  /// Makes each logit `softcap * tanh(logit / softcap)` before anything else.
  std::optional<double> softcap = {};
  /// `cross_entropy` stores here the part of `loss` that `z_loss` added. It has the shape of
  /// `loss`.
  OptionalView<Real> z_loss_part = std::nullopt;
  /// And here the class of each position's first largest logit, or -1 if the position is ignored.
  OptionalView<INT64> predicted = std::nullopt;
};

/// The numbers that `cross_entropy` saves for each position.
inline constexpr int kCrossEntropySaved = 4;

/// `loss` is [1], or has the labels' shape with `Reduction::none`. `saved`, which only the backward
/// kernel needs, has the labels' shape and then `kCrossEntropySaved`. A counted label outside
/// [0, V) is an error and leaves both untouched.
template <FloatElement T>
void cross_entropy(const Queue& queue, const TensorView<T>& logits, const TensorView<INT64>& labels,
                   const TensorView<accum_t<T>>& loss, const OptionalView<accum_t<T>>& saved,
                   const CrossEntropyOptions<accum_t<T>>& options = {});

/// Takes the arguments and options that the forward call had. `grad_loss` has the shape of its
/// `loss`, and `grad_logits` may be `logits` itself.
template <FloatElement T>
void cross_entropy_backward(const Queue& queue, const TensorView<T>& logits,
                            const TensorView<INT64>& labels, const TensorView<accum_t<T>>& saved,
                            const TensorView<accum_t<T>>& grad_loss,
                            const TensorView<T>& grad_logits,
                            const CrossEntropyOptions<accum_t<T>>& options = {});

// The tangents of the two, with `d_` before the name of each. Class weights are constants.

template <FloatElement T, detail::SameOrWide<T> U = T>
void cross_entropy_jvp(const Queue& queue, const TensorView<T>& logits,
                       const TensorView<INT64>& labels, const TensorView<accum_t<T>>& saved,
                       const TensorView<U>& d_logits, const TensorView<accum_t<T>>& d_loss,
                       const CrossEntropyOptions<accum_t<T>>& options = {});

template <FloatElement T, detail::SameOrWide<T> U = T>
void cross_entropy_backward_jvp(
    const Queue& queue, const TensorView<T>& logits, const TensorView<INT64>& labels,
    const TensorView<accum_t<T>>& saved, const TensorView<accum_t<T>>& grad_loss,
    const OptionalView<U>& d_logits, const OptionalView<accum_t<T>>& d_grad_loss,
    const TensorView<T>& d_grad_logits, const CrossEntropyOptions<accum_t<T>>& options = {});

}  // namespace pto::kernels
