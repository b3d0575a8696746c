// Matrix products.
#include <pto/kernels/matmul.hpp>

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
}

}  // namespace pto_tile
