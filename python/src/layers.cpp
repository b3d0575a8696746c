// The kernels that work row by row or element by element, and their backward kernels.
#include <pto/kernels/glu.hpp>
#include <pto/kernels/norm.hpp>
#include <pto/kernels/rope.hpp>
#include <pto/kernels/softmax.hpp>

#include "python/src/define.hpp"
#include "python/src/module.hpp"

namespace pto_tile {
namespace {

using namespace pto;

/// An operator cannot return None, so the gradient of an absent parameter is an empty array.
template <class T>
Maybe<Input<T>> gradient_of(const Maybe<Input<T>>& parameter, const Output<T>& gradient) {
  return parameter ? Maybe<Input<T>>{gradient} : std::nullopt;
}

void define_softmax(nb::module_& module) {
  define(module, "softmax", {"x", "out"},
         []<class T>(const Queue& queue, Input<T>& x, Output<T>& out) {
           kernels::softmax(queue, x, out);
         });
  define(module, "softmax_backward", {"out", "grad_out", "grad_x"},
         []<class T>(const Queue& queue, Input<T>& out, Input<T>& grad_out, Output<T>& grad_x) {
           kernels::softmax_backward(queue, out, grad_out, grad_x);
         });
  define(module, "log_softmax", {"x", "out"},
         []<class T>(const Queue& queue, Input<T>& x, Output<T>& out) {
           kernels::log_softmax(queue, x, out);
         });
  define(module, "log_softmax_backward", {"out", "grad_out", "grad_x"},
         []<class T>(const Queue& queue, Input<T>& out, Input<T>& grad_out, Output<T>& grad_x) {
           kernels::log_softmax_backward(queue, out, grad_out, grad_x);
         });
}

void define_norms(nb::module_& module) {
  define_mixed<1>(module, "rms_norm", {"x", "weight", "eps", "out"},
                  []<class T, class W>(const Queue& queue, Input<T>& x, Maybe<Input<W>>& weight,
                                       double eps, Output<T>& out) {
                    kernels::rms_norm<T, W>(queue, x, weight, out, {eps});
                  });
  define_mixed<1>(module, "rms_norm_backward",
                  {"x", "weight", "grad_out", "eps", "grad_x", "grad_weight"},
                  []<class T, class W>(const Queue& queue, Input<T>& x, Maybe<Input<W>>& weight,
                                       Input<T>& grad_out, double eps, Output<T>& grad_x,
                                       Output<W>& grad_weight) {
                    kernels::rms_norm_backward<T, W>(queue, x, weight, grad_out, grad_x,
                                                     gradient_of(weight, grad_weight), {eps});
                  });
  define_mixed<2>(
      module, "add_rms_norm", {"x", "residual", "weight", "eps", "out", "sum"},
      []<class T, class W>(const Queue& queue, Input<T>& x, Input<T>& residual,
                           Maybe<Input<W>>& weight, double eps, Output<T>& out, Output<T>& sum) {
        kernels::add_rms_norm<T, W>(queue, x, residual, weight, sum, out, {eps});
      });
  define_mixed<1>(module, "add_rms_norm_backward",
                  {"sum", "weight", "grad_out", "grad_sum", "eps", "grad_x", "grad_weight"},
                  []<class T, class W>(const Queue& queue, Input<T>& sum, Maybe<Input<W>>& weight,
                                       Input<T>& grad_out, Input<T>& grad_sum, double eps,
                                       Output<T>& grad_x, Output<W>& grad_weight) {
                    kernels::add_rms_norm_backward<T, W>(queue, sum, weight, grad_sum, grad_out,
                                                         grad_x, gradient_of(weight, grad_weight),
                                                         {eps});
                  });
  define_mixed<1, 2>(module, "layer_norm", {"x", "weight", "bias", "eps", "out"},
                     []<class T, class W>(const Queue& queue, Input<T>& x, Maybe<Input<W>>& weight,
                                          Maybe<Input<W>>& bias, double eps, Output<T>& out) {
                       kernels::layer_norm<T, W>(queue, x, weight, bias, out, {eps});
                     });
  define_mixed<1, 2>(
      module, "layer_norm_backward",
      {"x", "weight", "bias", "grad_out", "eps", "grad_x", "grad_weight", "grad_bias"},
      []<class T, class W>(const Queue& queue, Input<T>& x, Maybe<Input<W>>& weight,
                           Maybe<Input<W>>& bias, Input<T>& grad_out, double eps, Output<T>& grad_x,
                           Output<W>& grad_weight, Output<W>& grad_bias) {
        kernels::layer_norm_backward<T, W>(queue, x, weight, grad_out, grad_x,
                                           gradient_of(weight, grad_weight),
                                           gradient_of(bias, grad_bias), {eps});
      });
}

void define_gates(nb::module_& module) {
  define(module, "swiglu", {"gate", "up", "out"},
         []<class T>(const Queue& queue, Input<T>& gate, Input<T>& up, Output<T>& out) {
           kernels::swiglu(queue, gate, up, out);
         });
  define(module, "swiglu_backward", {"gate", "up", "grad_out", "grad_gate", "grad_up"},
         []<class T>(const Queue& queue, Input<T>& gate, Input<T>& up, Input<T>& grad_out,
                     Output<T>& grad_gate, Output<T>& grad_up) {
           kernels::swiglu_backward(queue, gate, up, grad_out, grad_gate, grad_up);
         });
  define(
      module, "geglu", {"gate", "up", "tanh_approximation", "out"},
      []<class T>(const Queue& queue, Input<T>& gate, Input<T>& up, bool tanh_approximation,
                  Output<T>& out) { kernels::geglu(queue, gate, up, out, {tanh_approximation}); });
  define(module, "geglu_backward",
         {"gate", "up", "grad_out", "tanh_approximation", "grad_gate", "grad_up"},
         []<class T>(const Queue& queue, Input<T>& gate, Input<T>& up, Input<T>& grad_out,
                     bool tanh_approximation, Output<T>& grad_gate, Output<T>& grad_up) {
           kernels::geglu_backward(queue, gate, up, grad_out, grad_gate, grad_up,
                                   {tanh_approximation});
         });
}

kernels::RopeOptions rope_options(const Queue& queue, Maybe<Indices>& positions, bool interleaved) {
  if (!positions) return {.interleaved = interleaved};
  return {.interleaved = interleaved, .positions = positions->on(queue)};
}

void define_rope(nb::module_& module) {
  define(
      module, "rope", {"x", "cos", "sin", "positions", "interleaved", "out"},
      []<class T>(const Queue& queue, Input<T>& x, Input<accum_t<T>>& cos, Input<accum_t<T>>& sin,
                  Maybe<Indices>& positions, bool interleaved, Output<T>& out) {
        kernels::rope(queue, x, cos, sin, out, rope_options(queue, positions, interleaved));
      });
  define(module, "rope_backward", {"grad_out", "cos", "sin", "positions", "interleaved", "grad_x"},
         []<class T>(const Queue& queue, Input<T>& grad_out, Input<accum_t<T>>& cos,
                     Input<accum_t<T>>& sin, Maybe<Indices>& positions, bool interleaved,
                     Output<T>& grad_x) {
           kernels::rope_backward(queue, grad_out, cos, sin, grad_x,
                                  rope_options(queue, positions, interleaved));
         });
}

}  // namespace

void define_layers(nb::module_& module) {
  define_softmax(module);
  define_norms(module);
  define_gates(module);
  define_rope(module);
}

}  // namespace pto_tile
