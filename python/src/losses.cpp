// Cross-entropy and its Hessian, whole and in shards.
#include <pto/kernels/ce_hvp.hpp>
#include <pto/kernels/cross_entropy.hpp>
#include <pto/kernels/support/sharded_loss.hpp>

#include "python/src/define.hpp"
#include "python/src/module.hpp"

namespace pto_tile {
namespace {

using namespace pto;
using std::int64_t;
using std::string_view;

template <class T>
using Real = accum_t<T>;

kernels::Reduction reduction_named(const Queue& queue, string_view name) {
  return choice<kernels::Reduction>("cross_entropy", queue, "reduction", name,
                                    {"none", "mean", "sum"});
}

void define_whole(nb::module_& module) {
  define(module, "ce_hvp", {"logits", "u", "labels", "count", "ignore_index", "shift", "out"},
         []<class T>(const Queue& queue, Input<T>& logits, Input<T>& u, Indices& labels,
                     Maybe<Input<INT64>>& count, int64_t ignore_index, bool shift, Output<T>& out) {
           // The library would call it `tangent`.
           if (logits.rank() == 2 || logits.rank() == 3)
             detail::require_shape("ce_hvp", queue, "u", u.shape(), logits.shape());
           kernels::ce_hvp(queue, logits, u, labels.on(queue), out,
                           {.ignore_index = ignore_index, .shift = shift, .count = count});
         });

  // Only autograd reads `inplace_backward`.
  define(module, "cross_entropy",
         {"logits", "labels", "class_weights", "reduction", "ignore_index", "shift",
          "label_smoothing", "z_loss", "inplace_backward", "loss", "saved"},
         []<class T>(const Queue& queue, Input<T>& logits, Indices& labels,
                     Maybe<Input<Real<T>>>& class_weights, string_view reduction,
                     int64_t ignore_index, bool shift, double label_smoothing, double z_loss,
                     bool /*inplace_backward*/, Output<Real<T>>& loss, Output<Real<T>>& saved) {
           kernels::cross_entropy(queue, logits, labels.on(queue), loss, saved,
                                  {reduction_named(queue, reduction), ignore_index, shift,
                                   label_smoothing, z_loss, class_weights});
         });

  define(module, "cross_entropy_backward",
         {"logits", "labels", "class_weights", "saved", "grad_loss", "reduction", "ignore_index",
          "shift", "label_smoothing", "z_loss", "grad_logits"},
         []<class T>(const Queue& queue, Input<T>& logits, Indices& labels,
                     Maybe<Input<Real<T>>>& class_weights, Input<Real<T>>& saved,
                     Input<Real<T>>& grad_loss, string_view reduction, int64_t ignore_index,
                     bool shift, double label_smoothing, double z_loss, Output<T>& grad_logits) {
           kernels::cross_entropy_backward(queue, logits, labels.on(queue), saved, grad_loss,
                                           grad_logits,
                                           {reduction_named(queue, reduction), ignore_index, shift,
                                            label_smoothing, z_loss, class_weights});
         });
  module.attr("CROSS_ENTROPY_SAVED") = kernels::kCrossEntropySaved;
}

#define LOSS_INPUTS                                                                   \
  const Queue &queue, Input<T>&logits, Indices &labels, Given<Real<T>>&class_weights, \
      Input<Real<T>>&saved
#define LOSS_OPTIONS \
  string_view reduction, int64_t ignore_index, bool shift, double smoothing, double z_loss, bool
#define LOSS_CHOICES \
  {reduction_named(queue, reduction), ignore_index, shift, smoothing, z_loss, class_weights}

/// In the order of _family.py.
void define_loss_derivatives(nb::module_& module) {
  const auto names = [](std::initializer_list<const char*> tensors, const char* result) {
    std::vector all = {"logits", "labels", "class_weights", "saved"};
    all.insert(all.end(), tensors);
    all.insert(all.end(), {"reduction", "ignore_index", "shift", "label_smoothing", "z_loss",
                           "inplace_backward", result});
    return all;
  };
  define(module, "cross_entropy_vjp", names({"grad_loss"}, "grad_logits"),
         []<class T>(LOSS_INPUTS, Input<Real<T>>& grad, LOSS_OPTIONS, Output<T>& result) {
           kernels::cross_entropy_backward(queue, logits, labels.on(queue), saved, grad, result,
                                           LOSS_CHOICES);
         });
  define(module, "cross_entropy_jvp", names({"d_logits"}, "d_loss"),
         []<class T>(LOSS_INPUTS, Input<T>& d_logits, LOSS_OPTIONS, Output<Real<T>>& result) {
           kernels::cross_entropy_jvp(queue, logits, labels.on(queue), saved, d_logits, result,
                                      LOSS_CHOICES);
         });
  define(module, "cross_entropy_vjp_jvp",
         names({"grad_loss", "d_logits", "d_saved", "d_grad_loss"}, "d_grad_logits"),
         []<class T>(LOSS_INPUTS, Input<Real<T>>& grad, Given<T>& d_logits,
                     Given<Real<T>>& /*d_saved*/, Given<Real<T>>& d_grad, LOSS_OPTIONS,
                     Output<T>& result) {
           kernels::cross_entropy_backward_jvp(queue, logits, labels.on(queue), saved, grad,
                                               d_logits, d_grad, result, LOSS_CHOICES);
         });
}

#undef LOSS_INPUTS
#undef LOSS_OPTIONS
#undef LOSS_CHOICES

void define_sharded(nb::module_& module) {
  define(module, "shard_sums", {"logits", "u", "labels", "vocabulary", "ignore_index", "sums"},
         []<class T>(const Queue& queue, Input<T>& logits, Maybe<Input<T>>& u, Input<INT64>& labels,
                     Input<INT64>& vocabulary, int64_t ignore_index, Output<Real<T>>& sums) {
           detail::shard_sums(queue, logits, u, labels, ignore_index, vocabulary, sums);
         });

  define(module, "shard_hvp", {"logits", "u", "counted", "terms", "out"},
         []<class T>(const Queue& queue, Input<T>& logits, Input<T>& u, Input<Bool>& counted,
                     Input<Real<T>>& terms,
                     Output<T>& out) { detail::shard_hvp(queue, logits, u, counted, terms, out); });

  define(module, "shard_gradient", {"logits", "columns", "counted", "terms", "out"},
         []<class T>(const Queue& queue, Input<T>& logits, Input<INT64>& columns,
                     Input<Bool>& counted, Input<Real<T>>& terms, Output<T>& out) {
           detail::shard_gradient(queue, logits, columns, counted, terms, out);
         });
}

}  // namespace

void define_losses(nb::module_& module) {
  define_whole(module);
  define_loss_derivatives(module);
  define_sharded(module);
}

}  // namespace pto_tile
