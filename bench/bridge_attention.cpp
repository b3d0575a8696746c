// Attention at every order, for attention.py. A derivative takes the saved tensors first.
#include <pto/kernels/attention.hpp>

#include "bench/bridge.hpp"

using namespace pto;
using bench::Array;

namespace {

template <class T>
kernels::AttentionOptions<T> options_for(bool is_causal) {
  return {.causal = is_causal ? kernels::Causal::top_left : kernels::Causal::none};
}

/// Calls `order(saved, options)`.
template <class Order>
const char* with_saved(bool is_causal, const Array& q, const Array& k, const Array& v,
                       const Array& out, const Array& log_sum_exp, const Order& order) {
  return bench::with_element<FP32, FP16, BF16>(q, [&]<class T>(T /*element*/) {
    order(kernels::SavedAttention<T>{q.as<T>(), k.as<T>(), v.as<T>(), out.as<T>(),
                                     log_sum_exp.as<FP32>()},
          options_for<T>(is_causal));
  });
}

}  // namespace

#define SAVED_PARAMETERS \
  bool is_causal, const Array &q, const Array &k, const Array &v, const Array &out, const Array &lse
#define SAVED is_causal, q, k, v, out, lse

extern "C" const char* bridge_attention(SAVED_PARAMETERS) {
  return with_saved(SAVED, [&](const auto& saved, auto options) {
    options.log_sum_exp = saved.log_sum_exp;
    kernels::attention(q.device(), saved.q, saved.k, saved.v, saved.out, options);
  });
}

extern "C" const char* bridge_attention_backward(SAVED_PARAMETERS, const Array& grad_out,
                                                 const Array& grad_q, const Array& grad_k,
                                                 const Array& grad_v) {
  return with_saved(SAVED, [&]<class T>(const kernels::SavedAttention<T>& saved, auto options) {
    kernels::attention_backward(q.device(), saved, {grad_out.as<T>()},
                                {grad_q.as<T>(), grad_k.as<T>(), grad_v.as<T>()}, options);
  });
}

extern "C" const char* bridge_attention_jvp(SAVED_PARAMETERS, const Array& d_q, const Array& d_k,
                                            const Array& d_v, const Array& d_out) {
  return with_saved(SAVED, [&]<class T>(const kernels::SavedAttention<T>& saved, auto options) {
    kernels::attention_jvp(q.device(), saved, {d_q.as<T>(), d_k.as<T>(), d_v.as<T>()},
                           {d_out.as<T>()}, options);
  });
}

extern "C" const char* bridge_attention_hvp(SAVED_PARAMETERS, const Array& grad_out,
                                            const Array& d_q, const Array& d_k, const Array& d_v,
                                            const Array& of_q, const Array& of_k,
                                            const Array& of_v) {
  return with_saved(SAVED, [&]<class T>(const kernels::SavedAttention<T>& saved, auto options) {
    kernels::attention_backward_jvp(q.device(), saved, {grad_out.as<T>()},
                                    {d_q.as<T>(), d_k.as<T>(), d_v.as<T>()}, {}, {},
                                    {of_q.as<T>(), of_k.as<T>(), of_v.as<T>()}, options);
  });
}
