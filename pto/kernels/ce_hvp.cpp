#include <pto/kernels/arguments.hpp>
#include <pto/kernels/ce_hvp.hpp>
#include <pto/kernels/labels.hpp>
#include <pto/pto.hpp>

namespace pto::kernels {
namespace {

constexpr Dim<"B"> B;
constexpr Dim<"T"> S;
constexpr Dim<"V"> V;

constexpr int kTotals = detail::Counters::kCount;

template <class T>
void hessian_vector_product(In<T, B, S, V> logits, In<T, B, S, V> tangent, In<INT64, B, S> labels,
                            Out<T, B, S, V> out, In<INT64, kTotals> totals, Index shift,
                            Index ignore_index) {
  using Real = accum_t<T>;
  for (auto [b, t] : grid(size(B), size(S))) {
    // Read together, so that a GPU waits for memory once before it can load the row.
    Index label = read(labels, {b, t + shift}, ignore_index);
    Index counted = read(totals, {detail::kCounted});
    Index out_of_range = read(totals, {detail::kOutOfRange});
    auto labels_are_valid = out_of_range == 0;
    auto is_ignored = label == ignore_index;
    when(labels_are_valid & is_ignored, [&] { store(zeros<1, V, T>(), {b, t, 0}, out); });
    when(labels_are_valid & !is_ignored, [&] {
      auto x = cast<Real>(load<1, V>(logits, {b, t, 0}));
      auto u = cast<Real>(load<1, V>(tangent, {b, t, 0}));
      auto e = row_expand_expdif(x, row_max(x));
      auto total = row_sum(e);
      auto centred = row_expand_sub(u, row_sum(e * u) / total);
      store(cast<T>(row_expand_mul(e, recip(total * cast<Real>(counted))) * centred), {b, t, 0},
            out);
    });
  }
}

}  // namespace

template <FloatElement T>
void ce_hvp(const Queue& queue, const TensorView<T>& logits, const TensorView<T>& tangent,
            const TensorView<INT64>& labels, const TensorView<T>& out,
            const CeHvpOptions& options) {
  using detail::with_rank;
  const Dimensions& shape = logits.shape();
  detail::require_labels("ce_hvp", queue, shape, labels);
  detail::require_shape("ce_hvp", queue, "tangent", tangent.shape(), shape);
  detail::require_shape("ce_hvp", queue, "out", out.shape(), shape);

  static const auto product = kernel("ce_hvp", hessian_vector_product<T>);
  const detail::Counters totals{queue};
  detail::count_labels(queue, labels, {options.ignore_index, options.shift, shape.back()}, totals);
  product(queue, with_rank(logits, 3), with_rank(tangent, 3), with_rank(labels, 2),
          with_rank(out, 3), totals.view(), options.shift, options.ignore_index);
}

#define PTO_INSTANTIATE(T)                                                       \
  template void ce_hvp(const Queue&, const TensorView<T>&, const TensorView<T>&, \
                       const TensorView<INT64>&, const TensorView<T>&, const CeHvpOptions&)
PTO_INSTANTIATE(FP64);
PTO_INSTANTIATE(FP32);
PTO_INSTANTIATE(FP16);
PTO_INSTANTIATE(BF16);
#undef PTO_INSTANTIATE

}  // namespace pto::kernels
