#include <pto/kernels/support/instantiate.hpp>
#include <pto/kernels/support/softmax_sums.hpp>
#include <pto/kernels/support/variants.hpp>

namespace pto::detail {
namespace spans {
namespace {

constexpr Dim<"B"> B;
constexpr Dim<"H"> H;
constexpr Dim<"Q"> Q;
constexpr Dim<"spans"> S;
constexpr Dim<"D"> D;

template <class T>
void merge(In<accum_t<T>, B, H, Q, S, 2> scales, In<accum_t<T>, B, H, Q, S, D> values,
           Out<T, B, H, Q, D> out, Optional<Out<accum_t<T>, B, H, Q>> log_sum_exp) {
  for (auto [b, h, i] : grid(size(B), size(H), size(Q))) {
    const SoftmaxSums<S, D, accum_t<T>> spans{load<S, 1>(scales, {b, h, i, 0, 0}),
                                              load<S, 1>(scales, {b, h, i, 0, 1}),
                                              load<S, D>(values, {b, h, i, 0, 0})};
    const auto total = spans.merged();
    store(cast<T>(row_expand_div(total.values, where(total.weight == 0, 1, total.weight))),
          {b, h, i, 0}, out);
    when(present(log_sum_exp),
         [&] { store(total.maximum + log(total.weight), {b, h, i}, log_sum_exp); });
  }
}

}  // namespace
}  // namespace spans

template <class T>
void merge_spans(std::string_view function, const Queue& queue,
                 const TensorView<accum_t<T>>& scales, const TensorView<accum_t<T>>& values,
                 const TensorView<T>& out,
                 const std::optional<TensorView<accum_t<T>>>& log_sum_exp) {
  kernel_of<spans::merge<T>>(function)(queue, scales, values, out, log_sum_exp);
}

PTO_FOR_FLOAT_TYPES(merge_spans);

}  // namespace pto::detail
