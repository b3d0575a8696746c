// The kernels of each order of attention, for calls that have been checked.
#pragma once

#include <pto/kernels/support/attention/call.hpp>

namespace pto::detail::flash {

template <class T>
void launch_forward(Call<T>& call, const TensorView<T>& out,
                    kernels::OptionalView<accum_t<T>> log_sum_exp);

template <class T>
void launch_tangent(const Call<T>& call, const kernels::SavedAttention<T>& saved,
                    const kernels::OfAttentionResults<T>& d_results);

template <class T>
struct BackwardCall {
  const Call<T>& call;
  bool is_tangent;
  const kernels::SavedAttention<T>& saved;
  /// The first has its `out`, and the second both parts if any input varies.
  kernels::OfAttentionResults<T> grad_results, d_results = {}, d_grad_results = {};
};

template <class T>
void launch_backward(const BackwardCall<T>& backward, const kernels::OfAttentionInputs<T>& wanted);

}  // namespace pto::detail::flash
