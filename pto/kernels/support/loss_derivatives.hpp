// The cross-entropy with its first and second derivatives, in one pass over the logits. It does
// only the work of the results that are asked for.
#pragma once

#include <string_view>

#include <pto/kernels/cross_entropy.hpp>

namespace pto::detail {

/// The logits are `T`, their tangent `Tangent`, and their gradients `Gradient`. Each tensor has the
/// shape that it has for the functions of cross_entropy.hpp.
template <class T, class Tangent, class Gradient>
struct LossOperands {
  using Reals = kernels::OptionalView<accum_t<T>>;

  TensorView<T> logits;
  TensorView<INT64> labels;
  /// Only a reduced loss needs it.
  Reals saved = {};
  /// Without it, ones.
  Reals grad_loss = {};
  kernels::OptionalView<Tangent> d_logits = {};
  Reals d_grad_loss = {};

  Reals loss = {};
  Reals d_loss = {};
  kernels::OptionalView<Gradient> grad_logits = {};
  kernels::OptionalView<Gradient> d_grad_logits = {};
};

/// `function` is what errors call it, and must last as long as the program.
template <class T, class Tangent, class Gradient>
void derive_loss(std::string_view function, const Queue& queue,
                 const LossOperands<T, Tangent, Gradient>& given,
                 const kernels::CrossEntropyOptions<accum_t<T>>& options);

}  // namespace pto::detail
