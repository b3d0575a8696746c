// Matrix products.
#include <pto/kernels/matmul.hpp>
#include <pto/kernels/support/tiled_product.hpp>

#include "python/src/define.hpp"
#include "python/src/module.hpp"

namespace pto_tile {
namespace {

using namespace pto;
using std::string_view;

kernels::Activation activation_named(const char* function, const Queue& queue, string_view name) {
  return choice<kernels::Activation>(function, queue, "activation", name,
                                     {"none", "relu", "gelu", "gelu_tanh", "silu"});
}

[[noreturn]] void refuse_result(const std::string& function, const char* dtype,
                                const std::string& fault) {
  throw nb::type_error(
      ("pto: " + function + ": out has the dtype " + dtype + ", which " + fault).c_str());
}

template <class T, class Result>
[[noreturn]] void refuse_product() {
  refuse_result("matmul", python_name(Result::dtype),
                std::string{"a product of "} + python_name(T::dtype) + " cannot have");
}

}  // namespace

void define_products(nb::module_& module) {
  define(module, "matmul", {"a", "b", "bias", "activation", "tf32", "out"},
         []<class T>(const Queue& queue, Input<T>& a, Input<T>& b, Maybe<Input<T>>& bias,
                     string_view activation, bool tf32, Output<T>& out) {
           kernels::matmul(queue, a, b, out,
                           {bias, activation_named("matmul", queue, activation), tf32});
         });

  define_for<FP16, BF16, INT8>(
      module, "widening_matmul", {"a", "b", "bias", "activation", "out"},
      []<class T>(const Queue& queue, Input<T>& a, Input<T>& b, Maybe<Input<accum_t<T>>>& bias,
                  string_view activation, Output<accum_t<T>>& out) {
        kernels::matmul(queue, a, b, out, {bias, activation_named("matmul", queue, activation)});
      });

  define_over<TypeOf<0, Access::read, FP64, FP32, FP16, BF16>,
              TypeOf<7, Access::write, FP64, FP32, FP16, BF16>>(
      module, "sum_of_products", {"a", "b", "c", "d", "bias", "accumulate", "tf32", "out"},
      []<class T, class Result>(const Queue& queue, Input<T>& a, Input<T>& b, Given<T>& c,
                                Given<T>& d, Given<Result>& bias, bool accumulate, bool tf32,
                                Output<Result>& out) {
        if constexpr (detail::ProductOf<Result, T>)
          detail::tiled::multiply<T, Result>(
              queue, a, b, c, d, out, {.bias = bias, .tf32 = tf32, .accumulate = accumulate});
        else
          refuse_product<T, Result>();
      });

  // In these two, `out` arrives holding the addend's elements.
  define_over<TypeOf<0, Access::read, FP64, FP32, FP16, BF16, INT8>,
              TypeOf<6, Access::write, FP64, FP32, FP16, BF16, INT32>>(
      module, "accumulating_matmul", {"a", "b", "bias", "addend", "activation", "tf32", "out"},
      []<class T, class Result>(const Queue& queue, Input<T>& a, Input<T>& b,
                                Maybe<Input<Result>>& bias, Input<Result>& /*addend*/,
                                string_view activation, bool tf32, Output<Result>& out) {
        if constexpr (detail::ProductOf<Result, T>)
          kernels::matmul(queue, a, b, out,
                          {bias, activation_named("matmul", queue, activation), tf32, true});
        else
          refuse_product<T, Result>();
      });

  define_over<TypeOf<0, Access::read, FP8_E4M3, FP8_E5M2>,
              TypeOf<1, Access::read, FP8_E4M3, FP8_E5M2>,
              TypeOf<8, Access::write, FP32, FP16, BF16>>(
      module, "scaled_matmul",
      {"a", "b", "a_scales", "b_scales", "bias", "addend", "activation", "dtype", "out"},
      []<class A, class B, class Result>(
          const Queue& queue, Input<A>& a, Input<B>& b, Input<FP32>& a_scales,
          Input<FP32>& b_scales, Maybe<Input<Result>>& bias, Maybe<Input<Result>>& addend,
          string_view activation, string_view dtype, Output<Result>& out) {
        if (dtype != python_name(Result::dtype))
          refuse_result("scaled_matmul", python_name(Result::dtype),
                        "is not " + std::string{dtype});
        kernels::scaled_matmul(queue, a, b, a_scales, b_scales, out,
                               {.bias = bias,
                                .activation = activation_named("scaled_matmul", queue, activation),
                                .accumulate = addend.has_value()});
      });
}

}  // namespace pto_tile
