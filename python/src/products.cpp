// Matrix products and attention.
#include <pto/kernels/attention.hpp>
#include <pto/kernels/matmul.hpp>
#include <pto/kernels/paged_attention.hpp>

#include "python/src/define.hpp"
#include "python/src/module.hpp"

namespace pto_tile {
namespace {

using namespace pto;
using std::string_view;

kernels::Activation activation_named(const Queue& queue, string_view name) {
  return choice<kernels::Activation>("matmul", queue, "activation", name,
                                     {"none", "relu", "gelu", "gelu_tanh", "silu"});
}

}  // namespace

void define_products(nb::module_& module) {
  define(module, "matmul", {"a", "b", "bias", "activation", "tf32", "out"},
         []<class T>(const Queue& queue, Input<T>& a, Input<T>& b, Maybe<Input<T>>& bias,
                     string_view activation, bool tf32, Output<T>& out) {
           kernels::matmul(queue, a, b, out, {bias, activation_named(queue, activation), tf32});
         });

  define_for<FP16, BF16, INT8>(
      module, "widening_matmul", {"a", "b", "bias", "activation", "out"},
      []<class T>(const Queue& queue, Input<T>& a, Input<T>& b, Maybe<Input<accum_t<T>>>& bias,
                  string_view activation, Output<accum_t<T>>& out) {
        kernels::matmul(queue, a, b, out, {bias, activation_named(queue, activation)});
      });

  define(module, "attention",
         {"q", "k", "v", "bias", "query_lengths", "key_lengths", "causal", "scale", "out",
          "log_sum_exp"},
         []<class T>(const Queue& queue, Input<T>& q, Input<T>& k, Input<T>& v,
                     Maybe<Input<T>>& bias, Maybe<Input<INT32>>& query_lengths,
                     Maybe<Input<INT32>>& key_lengths, string_view causal, Maybe<double> scale,
                     Output<T>& out, Output<accum_t<T>>& log_sum_exp) {
           const auto mask = choice<kernels::Causal>("attention", queue, "causal", causal,
                                                     {"none", "top_left", "bottom_right"});
           kernels::attention(queue, q, k, v, out,
                              {mask, scale, query_lengths, key_lengths, bias, log_sum_exp});
         });

  define(module, "paged_attention",
         {"query", "keys", "values", "page_table", "lengths", "scale", "out"},
         []<class T>(const Queue& queue, Input<T>& query, Input<T>& keys, Input<T>& values,
                     Input<INT32>& page_table, Input<INT32>& lengths, Maybe<double> scale,
                     Output<T>& out) {
           kernels::paged_attention(queue, query, keys, values, page_table, lengths, out, {scale});
         });
}

}  // namespace pto_tile
