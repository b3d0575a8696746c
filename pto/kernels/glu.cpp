#include <pto/kernels/glu.hpp>
#include <pto/kernels/support/activations.hpp>
#include <pto/kernels/support/instantiate.hpp>
#include <pto/kernels/support/rows.hpp>
#include <pto/kernels/support/variants.hpp>

namespace pto::kernels {
namespace {

using namespace detail::rows;

enum class Gate : std::uint8_t { Silu, Gelu, TanhGelu };

struct Features {
  std::string_view name;
  Gate gate;
  bool is_flat;

  friend bool operator==(const Features&, const Features&) = default;
};

/// Each activation is x times a distribution function of x. This is that function, and its slope.
template <class T>
struct Distribution {
  Wide<T> value;
  Wide<T> density;

  Distribution(const Wide<T>& x, Gate gate) {
    if (gate == Gate::Gelu) {
      value = detail::normal_distribution<T>(x);
      density = exp(x * x * -0.5) * detail::kNormalPeak;
      return;
    }
    value = gate == Gate::Silu ? Wide<T>{sigmoid(x)} : detail::tanh_gelu_distribution(x);
    density = value * (1 - value);
    // In this order, a density of zero meets no infinite square.
    if (gate == Gate::TanhGelu)
      density = fma(density * x * x, 3 * detail::kGeluCubic, density * detail::kGeluLinear);
  }
};

template <class T>
auto forward_kernel(const Features& features) {
  const auto body = [features](RowsIn<T> gate, RowsIn<T> up, RowsOut<T> out) {
    for (Index number : grid(Row::count(features.is_flat))) {
      const Row row{number, features.is_flat};
      const Wide<T> x = row.load(gate);
      row.store(x * Distribution<T>{x, features.gate}.value * row.load(up), out);
    }
  };
  return detail::named(kernel(features.name, body), {"gate", "up", "out"});
}

template <class T>
auto backward_kernel(const Features& features) {
  const auto body = [features](RowsIn<T> gate, RowsIn<T> up, RowsIn<T> grad_out,
                               RowsOut<T> grad_gate, RowsOut<T> grad_up) {
    for (Index number : grid(Row::count(features.is_flat))) {
      const Row row{number, features.is_flat};
      const Wide<T> x = row.load(gate);
      const Wide<T> u = row.load(up);
      const Wide<T> dy = row.load(grad_out);
      const Distribution<T> distribution{x, features.gate};
      row.store(dy * u * fma(x, distribution.density, distribution.value), grad_gate);
      row.store(dy * (x * distribution.value), grad_up);
    }
  };
  return detail::named(kernel(features.name, body),
                       {"gate", "up", "grad_out", "grad_gate", "grad_up"});
}

template <class T>
void forward(std::string_view name, Gate kind, const Queue& queue, const TensorView<T>& gate,
             const TensorView<T>& up, const TensorView<T>& out) {
  detail::require_shape(name, queue, "up", up.shape(), gate.shape());
  detail::require_shape(name, queue, "out", out.shape(), gate.shape());
  const Folding fold{gate, up, out};
  detail::kernel_with<forward_kernel<T>>(Features{name, kind, fold.is_flat()})(queue, fold(gate),
                                                                               fold(up), fold(out));
}

template <class T>
void backward(std::string_view name, Gate kind, const Queue& queue, const TensorView<T>& gate,
              const TensorView<T>& up, const TensorView<T>& grad_out,
              const TensorView<T>& grad_gate, const TensorView<T>& grad_up) {
  detail::require_shape(name, queue, "up", up.shape(), gate.shape());
  detail::require_shape(name, queue, "grad_out", grad_out.shape(), gate.shape());
  detail::require_shape(name, queue, "grad_gate", grad_gate.shape(), gate.shape());
  detail::require_shape(name, queue, "grad_up", grad_up.shape(), gate.shape());
  detail::require_distinct(name, queue, "grad_gate and grad_up", layout_of(grad_gate),
                           layout_of(grad_up));
  const Folding fold{gate, up, grad_out, grad_gate, grad_up};
  detail::kernel_with<backward_kernel<T>>(Features{name, kind, fold.is_flat()})(
      queue, fold(gate), fold(up), fold(grad_out), fold(grad_gate), fold(grad_up));
}

Gate gate_for(const GegluOptions& options) {
  return options.tanh_approximation ? Gate::TanhGelu : Gate::Gelu;
}

}  // namespace

template <FloatElement T>
void swiglu(const Queue& queue, const TensorView<T>& gate, const TensorView<T>& up,
            const TensorView<T>& out) {
  forward("swiglu", Gate::Silu, queue, gate, up, out);
}

template <FloatElement T>
void swiglu_backward(const Queue& queue, const TensorView<T>& gate, const TensorView<T>& up,
                     const TensorView<T>& grad_out, const TensorView<T>& grad_gate,
                     const TensorView<T>& grad_up) {
  backward("swiglu_backward", Gate::Silu, queue, gate, up, grad_out, grad_gate, grad_up);
}

template <FloatElement T>
void geglu(const Queue& queue, const TensorView<T>& gate, const TensorView<T>& up,
           const TensorView<T>& out, const GegluOptions& options) {
  forward("geglu", gate_for(options), queue, gate, up, out);
}

template <FloatElement T>
void geglu_backward(const Queue& queue, const TensorView<T>& gate, const TensorView<T>& up,
                    const TensorView<T>& grad_out, const TensorView<T>& grad_gate,
                    const TensorView<T>& grad_up, const GegluOptions& options) {
  backward("geglu_backward", gate_for(options), queue, gate, up, grad_out, grad_gate, grad_up);
}

PTO_FOR_FLOAT_TYPES(swiglu);
PTO_FOR_FLOAT_TYPES(swiglu_backward);
PTO_FOR_FLOAT_TYPES(geglu);
PTO_FOR_FLOAT_TYPES(geglu_backward);

}  // namespace pto::kernels
