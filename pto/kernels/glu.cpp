#include <pto/kernels/glu.hpp>
#include <pto/kernels/support/gates.hpp>
#include <pto/kernels/support/instantiate.hpp>
#include <pto/kernels/support/rows.hpp>
#include <pto/kernels/support/variants.hpp>

namespace pto::kernels {
namespace {

using namespace detail::rows;

struct Features {
  std::string_view name;
  Gate gate;
  bool is_flat = false;

  friend bool operator==(const Features&, const Features&) = default;
};

template <class T>
auto gated(Gate gate) {
  return [gate](const Wide<T>& x, const Wide<T>& up) -> Wide<T> {
    return x * distribution_of<T>(x, gate) * up;
  };
}

template <class T>
auto gradients(Gate gate) {
  return [gate](const Wide<T>& x, const Wide<T>& up, const Wide<T>& dy) {
    return std::get<1>(ad::vjp(gated<T>(gate), std::tie(x, up), dy));
  };
}

template <class T>
auto forward_kernel(const Features& features) {
  const auto body = [features](RowsIn<T> gate, RowsIn<T> up, RowsOut<T> out) {
    for (Index number : grid(Row::count(features.is_flat))) {
      const Row row{number, features.is_flat};
      const Wide<T> x = row.load(gate);
      row.store(gated<T>(features.gate)(x, row.load(up)), out);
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
      const auto [of_gate, of_up] =
          std::apply(gradients<T>(features.gate),
                     std::tuple{row.load(gate), row.load(up), row.load(grad_out)});
      row.store(of_gate, grad_gate);
      row.store(of_up, grad_up);
    }
  };
  return detail::named(kernel(features.name, body),
                       {"gate", "up", "grad_out", "grad_gate", "grad_up"});
}

template <class T>
auto tangent_kernel(const Features& features) {
  const auto body = [features](RowsIn<T> gate, RowsIn<T> up, Optional<RowsIn<T>> d_gate,
                               Optional<RowsIn<T>> d_up, RowsOut<T> d_out) {
    for (Index number : grid(Row::count(features.is_flat))) {
      const Row row{number, features.is_flat};
      row.store(
          std::get<1>(ad::jvp(gated<T>(features.gate), std::tuple{row.load(gate), row.load(up)},
                              std::tuple{row.load_tangent<T>(d_gate), row.load_tangent<T>(d_up)})),
          d_out);
    }
  };
  return detail::named(kernel(features.name, body), {"gate", "up", "d_gate", "d_up", "d_out"});
}

template <class T>
auto backward_tangent_kernel(const Features& features) {
  using Tangent = Optional<RowsIn<T>>;
  const auto body = [features](RowsIn<T> gate, RowsIn<T> up, RowsIn<T> grad_out, Tangent d_gate,
                               Tangent d_up, Tangent d_grad_out, RowsOut<T> d_grad_gate,
                               RowsOut<T> d_grad_up) {
    for (Index number : grid(Row::count(features.is_flat))) {
      const Row row{number, features.is_flat};
      const auto [of_gate, of_up] = std::get<1>(ad::jvp(
          gradients<T>(features.gate), std::tuple{row.load(gate), row.load(up), row.load(grad_out)},
          std::tuple{row.load_tangent<T>(d_gate), row.load_tangent<T>(d_up),
                     row.load_tangent<T>(d_grad_out)}));
      row.store(of_gate, d_grad_gate);
      row.store(of_up, d_grad_up);
    }
  };
  return detail::named(kernel(features.name, body), {"gate", "up", "grad_out", "d_gate", "d_up",
                                                     "d_grad_out", "d_grad_gate", "d_grad_up"});
}

template <class T>
void backward(std::string_view name, Gate kind, const Queue& queue, const TensorView<T>& gate,
              const TensorView<T>& up, const TensorView<T>& grad_out,
              const TensorView<T>& grad_gate, const TensorView<T>& grad_up) {
  detail::require_distinct(name, queue, "grad_gate and grad_up", layout_of(grad_gate),
                           layout_of(grad_up));
  launch_on_rows<backward_kernel<T>>(Features{name, kind}, queue, gate, up, grad_out, grad_gate,
                                     grad_up);
}

template <class T, class... Inputs>
void backward_tangent(std::string_view name, Gate kind, const Queue& queue,
                      const TensorView<T>& d_grad_gate, const TensorView<T>& d_grad_up,
                      const Inputs&... inputs) {
  detail::require_distinct(name, queue, "d_grad_gate and d_grad_up", layout_of(d_grad_gate),
                           layout_of(d_grad_up));
  launch_on_rows<backward_tangent_kernel<T>>(Features{name, kind}, queue, inputs..., d_grad_gate,
                                             d_grad_up);
}

Gate gate_for(const GegluOptions& options) {
  return options.tanh_approximation ? Gate::TanhGelu : Gate::Gelu;
}

}  // namespace

template <FloatElement T>
void swiglu(const Queue& queue, const TensorView<T>& gate, const TensorView<T>& up,
            const TensorView<T>& out) {
  launch_on_rows<forward_kernel<T>>(Features{"swiglu", Gate::Silu}, queue, gate, up, out);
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
  launch_on_rows<forward_kernel<T>>(Features{"geglu", gate_for(options)}, queue, gate, up, out);
}

template <FloatElement T>
void geglu_backward(const Queue& queue, const TensorView<T>& gate, const TensorView<T>& up,
                    const TensorView<T>& grad_out, const TensorView<T>& grad_gate,
                    const TensorView<T>& grad_up, const GegluOptions& options) {
  backward("geglu_backward", gate_for(options), queue, gate, up, grad_out, grad_gate, grad_up);
}

template <FloatElement T>
void swiglu_jvp(const Queue& queue, const TensorView<T>& gate, const TensorView<T>& up,
                const OptionalView<T>& d_gate, const OptionalView<T>& d_up,
                const TensorView<T>& d_out) {
  launch_on_rows<tangent_kernel<T>>(Features{"swiglu_jvp", Gate::Silu}, queue, gate, up, d_gate,
                                    d_up, d_out);
}

template <FloatElement T>
void swiglu_backward_jvp(const Queue& queue, const TensorView<T>& gate, const TensorView<T>& up,
                         const TensorView<T>& grad_out, const OptionalView<T>& d_gate,
                         const OptionalView<T>& d_up, const OptionalView<T>& d_grad_out,
                         const TensorView<T>& d_grad_gate, const TensorView<T>& d_grad_up) {
  backward_tangent("swiglu_backward_jvp", Gate::Silu, queue, d_grad_gate, d_grad_up, gate, up,
                   grad_out, d_gate, d_up, d_grad_out);
}

template <FloatElement T>
void geglu_jvp(const Queue& queue, const TensorView<T>& gate, const TensorView<T>& up,
               const OptionalView<T>& d_gate, const OptionalView<T>& d_up,
               const TensorView<T>& d_out, const GegluOptions& options) {
  launch_on_rows<tangent_kernel<T>>(Features{"geglu_jvp", gate_for(options)}, queue, gate, up,
                                    d_gate, d_up, d_out);
}

template <FloatElement T>
void geglu_backward_jvp(const Queue& queue, const TensorView<T>& gate, const TensorView<T>& up,
                        const TensorView<T>& grad_out, const OptionalView<T>& d_gate,
                        const OptionalView<T>& d_up, const OptionalView<T>& d_grad_out,
                        const TensorView<T>& d_grad_gate, const TensorView<T>& d_grad_up,
                        const GegluOptions& options) {
  backward_tangent("geglu_backward_jvp", gate_for(options), queue, d_grad_gate, d_grad_up, gate, up,
                   grad_out, d_gate, d_up, d_grad_out);
}

PTO_FOR_FLOAT_TYPES(swiglu_jvp);
PTO_FOR_FLOAT_TYPES(swiglu_backward_jvp);
PTO_FOR_FLOAT_TYPES(geglu_jvp);
PTO_FOR_FLOAT_TYPES(geglu_backward_jvp);
PTO_FOR_FLOAT_TYPES(swiglu);
PTO_FOR_FLOAT_TYPES(swiglu_backward);
PTO_FOR_FLOAT_TYPES(geglu);
PTO_FOR_FLOAT_TYPES(geglu_backward);

}  // namespace pto::kernels
