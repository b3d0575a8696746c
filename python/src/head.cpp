// The steps of _head.py, other than its products.
#include <pto/kernels/support/labels.hpp>
#include <pto/kernels/support/loss_derivatives.hpp>
#include <pto/kernels/support/rows.hpp>

#include "python/src/define.hpp"
#include "python/src/module.hpp"

namespace pto_tile {
namespace {

using namespace pto;

/// The rows of a head's logits are unrounded, and their gradients have the type of `hidden`.
void define_head_rows(nb::module_& module) {
  define(module, "head_rows",
         {"hidden", "logits", "labels", "class_weights", "grad_loss", "d_logits", "d_grad_loss",
          "ignore_index", "label_smoothing", "z_loss", "softcap", "loss", "z_loss_part",
          "predicted", "d_loss", "grad_logits", "d_grad_logits"},
         []<class T, class R = accum_t<T>>(
             const Queue& queue, Input<T>& /*hidden*/, Input<R>& logits, Indices& labels,
             Given<R>& class_weights, Given<R>& grad, Given<R>& d_logits, Given<R>& d_grad,
             std::int64_t ignore_index, double smoothing, double z_loss, Maybe<double> softcap,
             Wanted<R>& loss, Wanted<R>& part, Wanted<INT64>& predicted, Wanted<R>& d_loss,
             Wanted<T>& gradient, Wanted<T>& d_gradient) {
           detail::derive_loss<R, R, T>("linear_cross_entropy", queue,
                                        {logits, labels.on(queue), std::nullopt, grad, d_logits,
                                         d_grad, loss, d_loss, gradient, d_gradient},
                                        {kernels::Reduction::none, ignore_index, false, smoothing,
                                         z_loss, class_weights, softcap, part, predicted});
         });
}

void check_labels(detail::labelled::Labels labels, Index shift, Index ignore_index,
                  Index vocabulary) {
  detail::labelled::count_checked(labels, shift, ignore_index, vocabulary);
}

/// Before the labels are cut into chunks, so that an error gives the place of a bad one.
void define_label_check(nb::module_& module) {
  define(module, "check_labels", {"weight", "labels", "shift", "ignore_index"},
         []<class T>(const Queue& queue, Input<T>& weight, Indices& labels, bool shift,
                     std::int64_t ignore_index) {
           detail::kernel_of<check_labels>("linear_cross_entropy")(
               queue, detail::with_rank(labels.on(queue), 2), shift, ignore_index,
               weight.shape()[0]);
         });
}

template <class From, class To>
auto scaled_copy_kernel(bool is_flat) {
  using namespace detail::rows;
  return kernel("scaled_copy",
                [is_flat](RowsIn<From> x, In<accum_t<To>, 1> scale, RowsOut<To> out) {
                  for (Index number : grid(Row::count(is_flat))) {
                    const Row row{number, is_flat};
                    row.store(row.load(x) * read(scale, {0}), out);
                  }
                });
}

void define_scaled_copy(nb::module_& module) {
  define_mixed<1>(module, "scaled_copy", {"out", "x", "scale"},
                  []<class To, class From>(const Queue& queue, Output<To>& out, Input<From>& x,
                                           Input<accum_t<To>>& scale) {
                    const detail::rows::Folding fold{x, out};
                    detail::kernel_with<scaled_copy_kernel<From, To>>(fold.is_flat())(
                        queue, fold(x), scale, fold(out));
                  });
}

}  // namespace

void define_head(nb::module_& module) {
  define_label_check(module);
  define_head_rows(module);
  define_scaled_copy(module);
}

}  // namespace pto_tile
