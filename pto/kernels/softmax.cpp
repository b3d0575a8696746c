#include <pto/kernels/softmax.hpp>
#include <pto/kernels/support/instantiate.hpp>
#include <pto/kernels/support/rows.hpp>
#include <pto/kernels/support/variants.hpp>

namespace pto::kernels {
namespace {

using namespace detail::rows;

struct Features {
  bool is_log;
  bool is_flat;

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

const char* forward_name(bool is_log) { return is_log ? "log_softmax" : "softmax"; }
const char* backward_name(bool is_log) {
  return is_log ? "log_softmax_backward" : "softmax_backward";
}

template <class T>
auto forward_kernel(const Features& features) {
  const auto body = [features](RowsIn<T> x, RowsOut<T> out) {
    for (Index number : grid(Row::count(features.is_flat))) {
      const Row row{number, features.is_flat};
      row.store(softmax_of<accum_t<T>>(row.load(x), features.is_log), out);
    }
  };
  return detail::named(kernel(forward_name(features.is_log), body), {"x", "out"});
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
  return detail::named(kernel(backward_name(features.is_log), body), {"out", "grad_out", "grad_x"});
}

template <class T>
void forward(const Queue& queue, const TensorView<T>& x, const TensorView<T>& out, bool is_log) {
  detail::require_shape(forward_name(is_log), queue, "out", out.shape(), x.shape());
  const Folding fold{x, out};
  detail::kernel_with<forward_kernel<T>>(Features{is_log, fold.is_flat()})(queue, fold(x),
                                                                           fold(out));
}

template <class T>
void backward(const Queue& queue, const TensorView<T>& out, const TensorView<T>& grad_out,
              const TensorView<T>& grad_x, bool is_log) {
  detail::require_shape(backward_name(is_log), queue, "grad_out", grad_out.shape(), out.shape());
  detail::require_shape(backward_name(is_log), queue, "grad_x", grad_x.shape(), out.shape());
  const Folding fold{out, grad_out, grad_x};
  detail::kernel_with<backward_kernel<T>>(Features{is_log, fold.is_flat()})(
      queue, fold(out), fold(grad_out), fold(grad_x));
}

}  // namespace

template <FloatElement T>
void softmax(const Queue& queue, const TensorView<T>& x, const TensorView<T>& out) {
  forward(queue, x, out, /*is_log=*/false);
}

template <FloatElement T>
void softmax_backward(const Queue& queue, const TensorView<T>& out, const TensorView<T>& grad_out,
                      const TensorView<T>& grad_x) {
  backward(queue, out, grad_out, grad_x, /*is_log=*/false);
}

template <FloatElement T>
void log_softmax(const Queue& queue, const TensorView<T>& x, const TensorView<T>& out) {
  forward(queue, x, out, /*is_log=*/true);
}

template <FloatElement T>
void log_softmax_backward(const Queue& queue, const TensorView<T>& out,
                          const TensorView<T>& grad_out, const TensorView<T>& grad_x) {
  backward(queue, out, grad_out, grad_x, /*is_log=*/true);
}

PTO_FOR_FLOAT_TYPES(softmax);
PTO_FOR_FLOAT_TYPES(softmax_backward);
PTO_FOR_FLOAT_TYPES(log_softmax);
PTO_FOR_FLOAT_TYPES(log_softmax_backward);

}  // namespace pto::kernels
