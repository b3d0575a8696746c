// Cross-entropy and its Hessian, whole and in shards.
#include <pto/kernels/ce_hvp.hpp>
#include <pto/kernels/cross_entropy.hpp>
#include <pto/kernels/support/loss_support.hpp>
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

void define_hessian(nb::module_& module) {
  define_mixed<1>(module, "ce_hvp",
                  {"logits", "u", "labels", "count", "ignore_index", "shift", "out"},
                  []<class T, class U>(const Queue& queue, Input<T>& logits, Input<U>& u,
                                       Indices& labels, Maybe<Input<INT64>>& count,
                                       int64_t ignore_index, bool shift, Output<U>& out) {
                    // The library would call it `tangent`.
                    if (logits.rank() == 2 || logits.rank() == 3)
                      detail::require_shape("ce_hvp", queue, "u", u.shape(), logits.shape());
                    kernels::ce_hvp(queue, logits, u, labels.on(queue), out,
                                    {.ignore_index = ignore_index, .shift = shift, .count = count});
                  });
}

#define LOSS_INPUTS \
  const Queue &queue, Input<T>&logits, Indices &labels, Given<Real<T>>&class_weights
// Only the package reads the last three.
#define LOSS_OPTIONS                                                                        \
  string_view reduction, int64_t ignore_index, bool shift, double smoothing, double z_loss, \
      Maybe<double> softcap, bool, bool, bool
#define LOSS_CHOICES \
  reduction_named(queue, reduction), ignore_index, shift, smoothing, z_loss, class_weights, softcap

/// In the order of _family.py.
void define_loss(nb::module_& module) {
  using Names = std::initializer_list<const char*>;
  const auto names = [](Names tensors, Names results) {
    std::vector all = {"logits", "labels", "class_weights"};
    all.insert(all.end(), tensors);
    all.insert(all.end(), {"reduction", "ignore_index", "shift", "label_smoothing", "z_loss",
                           "softcap", "return_z_loss", "return_predicted", "inplace_backward"});
    all.insert(all.end(), results);
    return all;
  };
  define(module, "cross_entropy", names({}, {"loss", "z_loss_part", "predicted", "saved"}),
         []<class T>(LOSS_INPUTS, LOSS_OPTIONS, Output<Real<T>>& loss, Wanted<Real<T>>& part,
                     Wanted<INT64>& predicted, Output<Real<T>>& saved) {
           kernels::cross_entropy(queue, logits, labels.on(queue), loss, saved,
                                  {LOSS_CHOICES, part, predicted});
         });
  define(module, "cross_entropy_vjp", names({"saved", "grad_loss"}, {"grad_logits"}),
         []<class T>(LOSS_INPUTS, Input<Real<T>>& saved, Input<Real<T>>& grad, LOSS_OPTIONS,
                     Output<T>& result) {
           kernels::cross_entropy_backward(queue, logits, labels.on(queue), saved, grad, result,
                                           {LOSS_CHOICES});
         });
  define_mixed<4>(module, "cross_entropy_jvp", names({"saved", "d_logits"}, {"d_loss"}),
                  []<class T, class U>(LOSS_INPUTS, Input<Real<T>>& saved, Input<U>& d_logits,
                                       LOSS_OPTIONS, Output<Real<T>>& result) {
                    kernels::cross_entropy_jvp(queue, logits, labels.on(queue), saved, d_logits,
                                               result, {LOSS_CHOICES});
                  });
  define_mixed<5>(
      module, "cross_entropy_vjp_jvp",
      names({"saved", "grad_loss", "d_logits", "d_saved", "d_grad_loss"}, {"d_grad_logits"}),
      []<class T, class U>(LOSS_INPUTS, Input<Real<T>>& saved, Input<Real<T>>& grad,
                           Given<U>& d_logits, Given<Real<T>>& /*d_saved*/, Given<Real<T>>& d_grad,
                           LOSS_OPTIONS, Output<T>& result) {
        kernels::cross_entropy_backward_jvp<T, U>(queue, logits, labels.on(queue), saved, grad,
                                                  d_logits, d_grad, result, {LOSS_CHOICES});
      });
  module.attr("CROSS_ENTROPY_SAVED") = kernels::kCrossEntropySaved;
  module.attr("CROSS_ENTROPY_WEIGHT") = detail::labelled::kWeight;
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
  define_hessian(module);
  define_loss(module);
  define_sharded(module);
}

}  // namespace pto_tile
