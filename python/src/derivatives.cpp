// The first and second derivatives of the layers, in the order of _family.py: inputs,
// gradients, tangents, options and outputs.
#include <pto/kernels/glu.hpp>
#include <pto/kernels/norm.hpp>
#include <pto/kernels/softmax.hpp>
#include <pto/kernels/support/lone_gate.hpp>
#include <pto/kernels/support/softmax_vjp.hpp>
#include <pto/temporary.hpp>

#include "python/src/define.hpp"
#include "python/src/module.hpp"

namespace pto_tile {
namespace {

using namespace pto;

/// For a result that a kernel always writes.
template <class T>
TensorView<T> or_scratch(const Queue& queue, const Wanted<T>& wanted, const Input<T>& like) {
  if (wanted) return *wanted;
  return TemporaryTensor<T>{queue, like.shape()};
}

void define_softmax_derivatives(nb::module_& module) {
  define(module, "log_softmax_jvp", {"out", "d_x", "d_out"},
         []<class T>(const Queue& queue, Input<T>& out, Input<T>& d_x, Output<T>& d_out) {
           kernels::log_softmax_jvp(queue, out, d_x, d_out);
         });
  define(module, "softmax_backward_vjp",
         {"out", "grad_out", "along", "is_log", "of_out", "of_grad_out"},
         []<class T>(const Queue& queue, Input<T>& out, Input<T>& grad, Input<T>& along,
                     bool is_log, Output<T>& of_out, Output<T>& of_grad) {
           detail::softmax_backward_vjp(queue, is_log, out, grad, along, of_out, of_grad);
         });
  const std::vector names = {"out", "grad_out", "d_out", "d_grad_out", "d_grad_x"};
  define(module, "softmax_backward_jvp", names,
         []<class T>(const Queue& queue, Input<T>& out, Input<T>& grad, Given<T>& d_out,
                     Given<T>& d_grad, Output<T>& result) {
           kernels::softmax_backward_jvp(queue, out, grad, d_out, d_grad, result);
         });
  define(module, "log_softmax_backward_jvp", names,
         []<class T>(const Queue& queue, Input<T>& out, Input<T>& grad, Given<T>& d_out,
                     Given<T>& d_grad, Output<T>& result) {
           kernels::log_softmax_backward_jvp(queue, out, grad, d_out, d_grad, result);
         });
}

void define_rms_norm_derivatives(nb::module_& module) {
  define_mixed<1>(
      module, "rms_norm_vjp", {"x", "weight", "grad_out", "eps", "grad_x", "grad_weight"},
      []<class T, class W>(const Queue& queue, Input<T>& x, Given<W>& weight, Input<T>& grad,
                           double eps, Wanted<T>& of_x, Wanted<W>& of_weight) {
        kernels::rms_norm_backward<T, W>(queue, x, weight, grad, or_scratch(queue, of_x, x),
                                         of_weight, {eps});
      });
  define_mixed<1>(
      module, "rms_norm_jvp", {"x", "weight", "d_x", "d_weight", "eps", "d_out"},
      []<class T, class W>(const Queue& queue, Input<T>& x, Given<W>& weight, Given<T>& d_x,
                           Given<W>& d_weight, double eps, Output<T>& d_out) {
        kernels::rms_norm_jvp<T, W>(queue, x, weight, d_x, d_weight, d_out, {eps});
      });
  define_mixed<1>(
      module, "rms_norm_vjp_jvp",
      {"x", "weight", "grad_out", "d_x", "d_weight", "d_grad_out", "eps", "d_grad_x",
       "d_grad_weight"},
      []<class T, class W>(const Queue& queue, Input<T>& x, Given<W>& weight, Input<T>& grad,
                           Given<T>& d_x, Given<W>& d_weight, Given<T>& d_grad, double eps,
                           Wanted<T>& of_x, Wanted<W>& of_weight) {
        kernels::rms_norm_backward_jvp<T, W>(queue, x, weight, grad, d_x, d_weight, d_grad,
                                             or_scratch(queue, of_x, x), of_weight, {eps});
      });
}

void define_layer_norm_derivatives(nb::module_& module) {
  define_mixed<1, 2>(
      module, "layer_norm_vjp",
      {"x", "weight", "bias", "grad_out", "eps", "grad_x", "grad_weight", "grad_bias"},
      []<class T, class W>(const Queue& queue, Input<T>& x, Given<W>& weight, Given<W>& /*bias*/,
                           Input<T>& grad, double eps, Wanted<T>& of_x, Wanted<W>& of_weight,
                           Wanted<W>& of_bias) {
        kernels::layer_norm_backward<T, W>(queue, x, weight, grad, or_scratch(queue, of_x, x),
                                           of_weight, of_bias, {eps});
      });
  define_mixed<1, 2>(module, "layer_norm_jvp",
                     {"x", "weight", "bias", "d_x", "d_weight", "d_bias", "eps", "d_out"},
                     []<class T, class W>(const Queue& queue, Input<T>& x, Given<W>& weight,
                                          Given<W>& /*bias*/, Given<T>& d_x, Given<W>& d_weight,
                                          Given<W>& d_bias, double eps, Output<T>& d_out) {
                       kernels::layer_norm_jvp<T, W>(queue, x, weight, d_x, d_weight, d_bias, d_out,
                                                     {eps});
                     });
  define_mixed<1, 2>(
      module, "layer_norm_vjp_jvp",
      {"x", "weight", "bias", "grad_out", "d_x", "d_weight", "d_bias", "d_grad_out", "eps",
       "d_grad_x", "d_grad_weight", "d_grad_bias"},
      []<class T, class W>(const Queue& queue, Input<T>& x, Given<W>& weight, Given<W>& /*bias*/,
                           Input<T>& grad, Given<T>& d_x, Given<W>& d_weight, Given<W>& /*d_bias*/,
                           Given<T>& d_grad, double eps, Wanted<T>& of_x, Wanted<W>& of_weight,
                           Wanted<W>& of_bias) {
        kernels::layer_norm_backward_jvp<T, W>(queue, x, weight, grad, d_x, d_weight, d_grad,
                                               or_scratch(queue, of_x, x), of_weight, of_bias,
                                               {eps});
      });
}

void define_swiglu_derivatives(nb::module_& module) {
  define(module, "swiglu_vjp", {"gate", "up", "grad_out", "grad_gate", "grad_up"},
         []<class T>(const Queue& queue, Input<T>& gate, Input<T>& up, Input<T>& grad,
                     Wanted<T>& of_gate, Wanted<T>& of_up) {
           kernels::swiglu_backward(queue, gate, up, grad, or_scratch(queue, of_gate, gate),
                                    or_scratch(queue, of_up, up));
         });
  define(module, "swiglu_jvp", {"gate", "up", "d_gate", "d_up", "d_out"},
         []<class T>(const Queue& queue, Input<T>& gate, Input<T>& up, Given<T>& d_gate,
                     Given<T>& d_up, Output<T>& d_out) {
           kernels::swiglu_jvp(queue, gate, up, d_gate, d_up, d_out);
         });
  define(module, "swiglu_vjp_jvp",
         {"gate", "up", "grad_out", "d_gate", "d_up", "d_grad_out", "d_grad_gate", "d_grad_up"},
         []<class T>(const Queue& queue, Input<T>& gate, Input<T>& up, Input<T>& grad,
                     Given<T>& d_gate, Given<T>& d_up, Given<T>& d_grad, Wanted<T>& of_gate,
                     Wanted<T>& of_up) {
           kernels::swiglu_backward_jvp(queue, gate, up, grad, d_gate, d_up, d_grad,
                                        or_scratch(queue, of_gate, gate),
                                        or_scratch(queue, of_up, up));
         });
}

void define_geglu_derivatives(nb::module_& module) {
  define(module, "geglu_vjp",
         {"gate", "up", "grad_out", "tanh_approximation", "grad_gate", "grad_up"},
         []<class T>(const Queue& queue, Input<T>& gate, Input<T>& up, Input<T>& grad,
                     bool uses_tanh, Wanted<T>& of_gate, Wanted<T>& of_up) {
           kernels::geglu_backward(queue, gate, up, grad, or_scratch(queue, of_gate, gate),
                                   or_scratch(queue, of_up, up), {uses_tanh});
         });
  define(module, "geglu_jvp", {"gate", "up", "d_gate", "d_up", "tanh_approximation", "d_out"},
         []<class T>(const Queue& queue, Input<T>& gate, Input<T>& up, Given<T>& d_gate,
                     Given<T>& d_up, bool uses_tanh, Output<T>& d_out) {
           kernels::geglu_jvp(queue, gate, up, d_gate, d_up, d_out, {uses_tanh});
         });
  define(module, "geglu_vjp_jvp",
         {"gate", "up", "grad_out", "d_gate", "d_up", "d_grad_out", "tanh_approximation",
          "d_grad_gate", "d_grad_up"},
         []<class T>(const Queue& queue, Input<T>& gate, Input<T>& up, Input<T>& grad,
                     Given<T>& d_gate, Given<T>& d_up, Given<T>& d_grad, bool uses_tanh,
                     Wanted<T>& of_gate, Wanted<T>& of_up) {
           kernels::geglu_backward_jvp(queue, gate, up, grad, d_gate, d_up, d_grad,
                                       or_scratch(queue, of_gate, gate),
                                       or_scratch(queue, of_up, up), {uses_tanh});
         });
}

detail::rows::Gate gate_named(const Queue& queue, std::string_view name) {
  return choice<detail::rows::Gate>("activation", queue, "kind", name,
                                    {"silu", "gelu", "gelu_tanh"});
}

void define_activation(nb::module_& module) {
  using std::string_view;
  define(module, "activation", {"x", "kind", "out"},
         []<class T>(const Queue& queue, Input<T>& x, string_view kind, Output<T>& out) {
           detail::activate<T>(queue, gate_named(queue, kind), x, {}, {}, {}, out);
         });
  for (const char* name : {"activation_vjp", "activation_jvp"})
    define(module, name, {"x", "vector", "kind", "out"},
           []<class T>(const Queue& queue, Input<T>& x, Input<T>& vector, string_view kind,
                       Output<T>& out) {
             detail::activate<T>(queue, gate_named(queue, kind), x, vector, {}, {}, out);
           });
  define(module, "activation_vjp_jvp", {"x", "grad_out", "d_x", "d_grad_out", "kind", "d_grad_x"},
         []<class T>(const Queue& queue, Input<T>& x, Input<T>& grad, Given<T>& d_x,
                     Given<T>& d_grad, string_view kind, Output<T>& out) {
           if (!d_x && !d_grad) return out.fill(queue, 0);
           detail::activate<T>(queue, gate_named(queue, kind), x, grad, d_x, d_grad, out);
         });
}

}  // namespace

void define_derivatives(nb::module_& module) {
  define_softmax_derivatives(module);
  define_activation(module);
  define_rms_norm_derivatives(module);
  define_layer_norm_derivatives(module);
  define_swiglu_derivatives(module);
  define_geglu_derivatives(module);
}

}  // namespace pto_tile
