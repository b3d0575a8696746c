#include <pto/kernels/softmax.hpp>
#include <pto/kernels/support/instantiate.hpp>
#include <pto/kernels/support/rows.hpp>
#include <pto/kernels/support/softmax_vjp.hpp>
#include <pto/kernels/support/variants.hpp>

namespace pto::kernels {
namespace {

using namespace detail::rows;

struct Features {
  std::string_view name;
  bool is_log;
  bool is_flat = false;

  friend bool operator==(const Features&, const Features&) = default;
};

template <class Real>
Wide<Real> softmax_of(const Wide<Real>& x, bool is_log) {
  auto shifted = row_expand_sub(x, row_max(x));
  auto e = exp(shifted);
  if (is_log) return row_expand_sub(shifted, log(row_sum(e)));
  return row_expand_div(e, row_sum(e));
}

template <class Real>
Wide<Real> gradient_of(const Wide<Real>& y, const Wide<Real>& dy, bool is_log) {
  if (is_log) return dy - row_expand_mul(exp(y), row_sum(dy));
  return y * row_expand_sub(dy, row_sum(y * dy));
}

template <class Real>
auto backward_of(const Features& features) {
  return [is_log = features.is_log](const Wide<Real>& y, const Wide<Real>& dy) {
    return gradient_of<Real>(y, dy, is_log);
  };
}

template <class T>
auto forward_kernel(const Features& features) {
  const auto body = [features](RowsIn<T> x, RowsOut<T> out) {
    for (Index number : grid(Row::count(features.is_flat))) {
      const Row row{number, features.is_flat};
      row.store(softmax_of<accum_t<T>>(row.load(x), features.is_log), out);
    }
  };
  return detail::named(kernel(features.name, body), {"x", "out"});
}

template <class T>
auto backward_kernel(const Features& features) {
  const auto body = [features](RowsIn<T> out, RowsIn<T> grad_out, RowsOut<T> grad_x) {
    for (Index number : grid(Row::count(features.is_flat))) {
      const Row row{number, features.is_flat};
      const Wide<T> y = row.load(out);
      row.store(gradient_of<accum_t<T>>(y, row.load(grad_out), features.is_log), grad_x);
    }
  };
  return detail::named(kernel(features.name, body), {"out", "grad_out", "grad_x"});
}

/// The backward pass is linear in the gradient, and its transpose is the tangent.
template <class T>
auto tangent_kernel(const Features& features) {
  const auto body = [features](RowsIn<T> out, RowsIn<T> d_x, RowsOut<T> d_out) {
    for (Index number : grid(Row::count(features.is_flat))) {
      const Row row{number, features.is_flat};
      const Wide<T> y = row.load(out);
      const auto backward = [&](const Wide<T>& dy) {
        return gradient_of<accum_t<T>>(y, dy, features.is_log);
      };
      row.store(std::get<1>(ad::vjp(backward, zeros<1, V, accum_t<T>>(), row.load(d_x))), d_out);
    }
  };
  return detail::named(kernel(features.name, body), {"out", "d_x", "d_out"});
}

template <class T>
auto backward_tangent_kernel(const Features& features) {
  const auto body = [features](RowsIn<T> out, RowsIn<T> grad_out, Optional<RowsIn<T>> d_out,
                               Optional<RowsIn<T>> d_grad_out, RowsOut<T> d_grad_x) {
    for (Index number : grid(Row::count(features.is_flat))) {
      const Row row{number, features.is_flat};
      row.store(
          std::get<1>(ad::jvp(
              backward_of<accum_t<T>>(features), std::tuple{row.load(out), row.load(grad_out)},
              std::tuple{row.load_tangent<T>(d_out), row.load_tangent<T>(d_grad_out)})),
          d_grad_x);
    }
  };
  return detail::named(kernel(features.name, body),
                       {"out", "grad_out", "d_out", "d_grad_out", "d_grad_x"});
}

template <class T>
auto second_backward_kernel(const Features& features) {
  const auto body = [features](RowsIn<T> out, RowsIn<T> grad_out, RowsIn<T> along,
                               RowsOut<T> of_out, RowsOut<T> of_grad_out) {
    for (Index number : grid(Row::count(features.is_flat))) {
      const Row row{number, features.is_flat};
      const auto gradients =
          std::get<1>(ad::vjp(backward_of<accum_t<T>>(features),
                              std::tuple{row.load(out), row.load(grad_out)}, row.load(along)));
      row.store(std::get<0>(gradients), of_out);
      row.store(std::get<1>(gradients), of_grad_out);
    }
  };
  return detail::named(kernel(features.name, body),
                       {"out", "grad_out", "along", "of_out", "of_grad_out"});
}

}  // namespace

template <FloatElement T>
void softmax(const Queue& queue, const TensorView<T>& x, const TensorView<T>& out) {
  launch_on_rows<forward_kernel<T>>(Features{.name = "softmax", .is_log = false}, queue, x, out);
}

template <FloatElement T>
void softmax_backward(const Queue& queue, const TensorView<T>& out, const TensorView<T>& grad_out,
                      const TensorView<T>& grad_x) {
  launch_on_rows<backward_kernel<T>>(Features{.name = "softmax_backward", .is_log = false}, queue,
                                     out, grad_out, grad_x);
}

template <FloatElement T>
void softmax_jvp(const Queue& queue, const TensorView<T>& out, const TensorView<T>& d_x,
                 const TensorView<T>& d_out) {
  launch_on_rows<tangent_kernel<T>>(Features{.name = "softmax_jvp", .is_log = false}, queue, out,
                                    d_x, d_out);
}

template <FloatElement T>
void softmax_backward_jvp(const Queue& queue, const TensorView<T>& out,
                          const TensorView<T>& grad_out, const OptionalView<T>& d_out,
                          const OptionalView<T>& d_grad_out, const TensorView<T>& d_grad_x) {
  launch_on_rows<backward_tangent_kernel<T>>(
      Features{.name = "softmax_backward_jvp", .is_log = false}, queue, out, grad_out, d_out,
      d_grad_out, d_grad_x);
}

template <FloatElement T>
void log_softmax(const Queue& queue, const TensorView<T>& x, const TensorView<T>& out) {
  launch_on_rows<forward_kernel<T>>(Features{.name = "log_softmax", .is_log = true}, queue, x, out);
}

template <FloatElement T>
void log_softmax_backward(const Queue& queue, const TensorView<T>& out,
                          const TensorView<T>& grad_out, const TensorView<T>& grad_x) {
  launch_on_rows<backward_kernel<T>>(Features{.name = "log_softmax_backward", .is_log = true},
                                     queue, out, grad_out, grad_x);
}

template <FloatElement T>
void log_softmax_jvp(const Queue& queue, const TensorView<T>& out, const TensorView<T>& d_x,
                     const TensorView<T>& d_out) {
  launch_on_rows<tangent_kernel<T>>(Features{.name = "log_softmax_jvp", .is_log = true}, queue, out,
                                    d_x, d_out);
}

template <FloatElement T>
void log_softmax_backward_jvp(const Queue& queue, const TensorView<T>& out,
                              const TensorView<T>& grad_out, const OptionalView<T>& d_out,
                              const OptionalView<T>& d_grad_out, const TensorView<T>& d_grad_x) {
  launch_on_rows<backward_tangent_kernel<T>>(
      Features{.name = "log_softmax_backward_jvp", .is_log = true}, queue, out, grad_out, d_out,
      d_grad_out, d_grad_x);
}

PTO_FOR_FLOAT_TYPES(softmax);
PTO_FOR_FLOAT_TYPES(softmax_backward);
PTO_FOR_FLOAT_TYPES(softmax_jvp);
PTO_FOR_FLOAT_TYPES(softmax_backward_jvp);
PTO_FOR_FLOAT_TYPES(log_softmax);
PTO_FOR_FLOAT_TYPES(log_softmax_backward);
PTO_FOR_FLOAT_TYPES(log_softmax_jvp);
PTO_FOR_FLOAT_TYPES(log_softmax_backward_jvp);

}  // namespace pto::kernels

namespace pto::detail {

template <FloatElement T>
void softmax_backward_vjp(const Queue& queue, bool is_log, const TensorView<T>& out,
                          const TensorView<T>& grad_out, const TensorView<T>& along,
                          const TensorView<T>& of_out, const TensorView<T>& of_grad_out) {
  rows::launch_on_rows<kernels::second_backward_kernel<T>>(
      kernels::Features{.name = "softmax_backward_vjp", .is_log = is_log}, queue, out, grad_out,
      along, of_out, of_grad_out);
}

PTO_FOR_FLOAT_TYPES(softmax_backward_vjp);

}  // namespace pto::detail
