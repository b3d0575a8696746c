// Attention at every order. Each function takes the inputs first and the options after its tensors,
// as _attention.py lists them.
#include <pto/kernels/attention.hpp>
#include <pto/kernels/paged_attention.hpp>

#include "python/src/define.hpp"
#include "python/src/module.hpp"

namespace pto_tile {
namespace {

using namespace pto;
using std::int64_t;

std::vector<const char*> attention_names(std::initializer_list<const char*> tensors,
                                         std::initializer_list<const char*> results) {
  std::vector names = {"q", "k", "v", "bias", "mask", "query_lengths", "key_lengths", "seed"};
  names.insert(names.end(), tensors);
  names.insert(names.end(),
               {"causal", "scale", "window", "window", "softcap", "dropout", "seed", "tf32"});
  names.insert(names.end(), results);
  return names;
}

}  // namespace

#define INPUTS                                                                             \
  const Queue &queue, Input<T>&q, Input<T>&k, Input<T>&v, Given<T>&bias, Given<Bool>&mask, \
      Given<INT32>&query_lengths, Given<INT32>&key_lengths, Given<INT64>&seed_offset
#define OPTIONS                                                              \
  std::string_view causal, Maybe<double> scale, int64_t left, int64_t right, \
      Maybe<double> softcap, double dropout, int64_t seed, bool tf32
#define CHOSEN(log_sum_exp)                                                                 \
  kernels::AttentionOptions<T> {                                                            \
    choice<kernels::Causal>("attention", queue, "causal", causal,                           \
                            {"none", "top_left", "bottom_right"}),                          \
        scale, query_lengths, key_lengths, bias, log_sum_exp, {left, right}, softcap, mask, \
        dropout, seed, seed_offset, tf32                                                    \
  }

void define_attention(nb::module_& module) {
  define(module, "attention", attention_names({}, {"out", "log_sum_exp"}),
         []<class T>(INPUTS, OPTIONS, Output<T>& out, Output<accum_t<T>>& log_sum_exp) {
           kernels::attention(queue, q, k, v, out, CHOSEN(log_sum_exp));
         });

  define(module, "attention_vjp",
         attention_names({"out", "log_sum_exp", "grad_out", "grad_log_sum_exp"},
                         {"grad_q", "grad_k", "grad_v", "grad_bias"}),
         []<class T>(INPUTS, Input<T>& out, Input<accum_t<T>>& lse, Given<T>& grad_out,
                     Given<accum_t<T>>& grad_lse, OPTIONS, Wanted<T>& grad_q, Wanted<T>& grad_k,
                     Wanted<T>& grad_v, Wanted<T>& grad_bias) {
           kernels::attention_backward<T>(queue, {q, k, v, out, lse}, {grad_out, grad_lse},
                                          {grad_q, grad_k, grad_v, grad_bias}, CHOSEN({}));
         });

  define(module, "attention_jvp",
         attention_names({"out", "log_sum_exp", "d_q", "d_k", "d_v", "d_bias"},
                         {"d_out", "d_log_sum_exp"}),
         []<class T>(INPUTS, Input<T>& out, Input<accum_t<T>>& lse, Given<T>& d_q, Given<T>& d_k,
                     Given<T>& d_v, Given<T>& d_bias, OPTIONS, Output<T>& d_out,
                     Output<accum_t<T>>& d_lse) {
           kernels::attention_jvp<T>(queue, {q, k, v, out, lse}, {d_q, d_k, d_v, d_bias},
                                     {d_out, d_lse}, CHOSEN({}));
         });

  define(module, "attention_vjp_jvp",
         attention_names({"out", "log_sum_exp", "grad_out", "grad_log_sum_exp", "d_q", "d_k", "d_v",
                          "d_bias", "d_out", "d_log_sum_exp", "d_grad_out", "d_grad_log_sum_exp"},
                         {"d_grad_q", "d_grad_k", "d_grad_v", "d_grad_bias"}),
         []<class T>(INPUTS, Input<T>& out, Input<accum_t<T>>& lse, Given<T>& grad_out,
                     Given<accum_t<T>>& grad_lse, Given<T>& d_q, Given<T>& d_k, Given<T>& d_v,
                     Given<T>& d_bias, Given<T>& d_out, Given<accum_t<T>>& d_lse,
                     Given<T>& d_grad_out, Given<accum_t<T>>& d_grad_lse, OPTIONS, Wanted<T>& of_q,
                     Wanted<T>& of_k, Wanted<T>& of_v, Wanted<T>& of_bias) {
           kernels::attention_backward_jvp<T>(
               queue, {q, k, v, out, lse}, {grad_out, grad_lse}, {d_q, d_k, d_v, d_bias},
               {d_out, d_lse}, {d_grad_out, d_grad_lse}, {of_q, of_k, of_v, of_bias}, CHOSEN({}));
         });

  define(module, "paged_attention",
         {"query", "keys", "values", "page_table", "lengths", "scale", "out"},
         []<class T>(const Queue& queue, Input<T>& query, Input<T>& keys, Input<T>& values,
                     Input<INT32>& page_table, Input<INT32>& lengths, Maybe<double> scale,
                     Output<T>& out) {
           kernels::paged_attention(queue, query, keys, values, page_table, lengths, out, {scale});
         });
}

#undef INPUTS
#undef OPTIONS
#undef CHOSEN

}  // namespace pto_tile
