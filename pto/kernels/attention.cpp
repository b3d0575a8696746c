// The checks of attention at each order. The kernels are in support/attention.
#include <pto/kernels/support/attention/launches.hpp>
#include <pto/kernels/support/instantiate.hpp>
#include <pto/kernels/support/matrix_support.hpp>
#include <pto/temporary.hpp>

namespace pto::kernels {
namespace {

template <class T>
using AttentionCall = detail::flash::Call<T>;

template <class T>
void note_gradients(AttentionCall<T>& call, const OfAttentionResults<T>& given,
                    const OfAttentionInputs<T>& wanted, const AttentionOptions<T>& options) {
  call.note_input("the gradient of out", given.out, call.q.shape());
  call.note_input("the gradient of log_sum_exp", given.log_sum_exp, call.per_query());
  call.note_output("the gradient of q", wanted.q, call.q.shape());
  call.note_output("the gradient of k", wanted.k, call.k.shape());
  call.note_output("the gradient of v", wanted.v, call.k.shape());
  if (options.bias)
    call.note_output("the gradient of the bias", wanted.bias, options.bias->shape());
  else if (wanted.bias)
    detail::refuse(call.features.function, call.queue,
                   "the gradient of the bias is wanted, but there is no bias");
}

template <class T>
OfAttentionResults<T> with_out(const AttentionCall<T>& call, OfAttentionResults<T> gradients) {
  if (!gradients.out) gradients.out = TemporaryTensor<T>::zeros(call.queue, call.q.shape());
  return gradients;
}

}  // namespace

template <FloatElement T>
void attention(const Queue& queue, const TensorView<T>& q, const TensorView<T>& k,
               const TensorView<T>& v, const TensorView<T>& out,
               const AttentionOptions<std::type_identity_t<T>>& options) {
  constexpr std::string_view kName = "attention";
  AttentionCall<T> call{kName, queue, q, k, v, options};
  detail::require_output(kName, queue, "out", layout_of(out), q.shape());
  detail::require_shape(kName, queue, "log_sum_exp", options.log_sum_exp, call.per_query());
  if (detail::starts_together(out, k) || detail::starts_together(out, v))
    detail::refuse(kName, queue, "out is k or v, which every query reads");

  // No one launch need see all of these.
  const auto require_apart = [&](const char* name, const auto& output, const auto&... others) {
    if ((output.overlaps(others) || ...))
      detail::refuse(kName, queue,
                     std::string{name} + " is an output, and overlaps another argument");
  };
  require_apart("out", out, k, v);
  if (!detail::starts_together(out, q)) require_apart("out", out, q);
  if (options.log_sum_exp) require_apart("log_sum_exp", *options.log_sum_exp, q, k, v, out);
  detail::flash::launch_forward(call, out, options.log_sum_exp);
}

template <FloatElement T>
void attention_jvp(const Queue& queue, const SavedAttention<T>& saved,
                   const OfAttentionInputs<T>& d_inputs, const OfAttentionResults<T>& d_results,
                   const AttentionOptions<T>& options) {
  AttentionCall<T> call{"attention_jvp", queue, saved, options};
  call.vary(d_inputs);
  call.note_output("the tangent of out", d_results.out, saved.q.shape());
  call.note_output("the tangent of log_sum_exp", d_results.log_sum_exp, call.per_query());
  detail::flash::launch_tangent(call, saved, d_results);
}

template <FloatElement T>
void attention_backward(const Queue& queue, const SavedAttention<T>& saved,
                        const OfAttentionResults<T>& grad_results,
                        const OfAttentionInputs<T>& grad_inputs,
                        const AttentionOptions<T>& options) {
  AttentionCall<T> call{"attention_backward", queue, saved, options};
  note_gradients(call, grad_results, grad_inputs, options);
  detail::flash::launch_backward<T>({call, false, saved, with_out(call, grad_results)},
                                    grad_inputs);
}

template <FloatElement T>
void attention_backward_jvp(const Queue& queue, const SavedAttention<T>& saved,
                            const OfAttentionResults<T>& grad_results,
                            const OfAttentionInputs<T>& d_inputs,
                            const OfAttentionResults<T>& d_results,
                            const OfAttentionResults<T>& d_grad_results,
                            const OfAttentionInputs<T>& d_grad_inputs,
                            const AttentionOptions<T>& options) {
  AttentionCall<T> call{"attention_backward_jvp", queue, saved, options};
  call.vary(d_inputs);
  call.note_input("the tangent of out", d_results.out, saved.q.shape());
  call.note_input("the tangent of log_sum_exp", d_results.log_sum_exp, call.per_query());
  call.note_input("the tangent of out's gradient", d_grad_results.out, saved.q.shape());
  call.note_input("the tangent of log_sum_exp's gradient", d_grad_results.log_sum_exp,
                  call.per_query());
  note_gradients(call, grad_results, d_grad_inputs, options);
  detail::flash::Varies& varies = call.features.varies;
  varies.grad_out = d_grad_results.out.has_value();

  OfAttentionResults<T> tangents;
  if (varies.in_scores() || varies.v) {
    tangents = d_results;
    if (!tangents.out || !tangents.log_sum_exp) {
      tangents = {TemporaryTensor<T>{queue, saved.q.shape()},
                  TemporaryTensor<accum_t<T>>{queue, call.per_query()}};
      attention_jvp(queue, saved, d_inputs, tangents, options);
    }
  }
  detail::flash::launch_backward<T>(
      {call, true, saved, with_out(call, grad_results), tangents, d_grad_results}, d_grad_inputs);
}

PTO_FOR_FLOAT_TYPES(attention);
PTO_FOR_FLOAT_TYPES(attention_jvp);
PTO_FOR_FLOAT_TYPES(attention_backward);
PTO_FOR_FLOAT_TYPES(attention_backward_jvp);

}  // namespace pto::kernels
