#include <pto/kernels/arguments.hpp>
#include <pto/kernels/ce_hvp.hpp>
#include <pto/pto.hpp>

namespace pto::kernels {
namespace {

constexpr Dim<"B"> B;
constexpr Dim<"T"> S;
constexpr Dim<"V"> V;

constexpr int kTotals = detail::Counters::kCount;
constexpr int kCounted = 0;
constexpr int kOutOfRange = 1;

void count_labels(In<INT64, B, S> labels, InOut<INT64, kTotals> totals, Index shift,
                  Index ignore_index, Index vocabulary) {
  constexpr int kChunk = 256;
  for (auto [b, t] : grid(size(B), range(shift, size(S), kChunk))) {
    auto label = load<1, kChunk>(labels, {b, t}, {.fill = ignore_index});
    auto counted = label != ignore_index;
    auto out_of_range = counted & ((label < 0) | (label >= vocabulary));
    atomic_add(cast<INT64>(row_sum(counted)), {kCounted}, totals);

    Index first = item(row_min(where(out_of_range, col_index<1, kChunk>(), kChunk)));
    when(first < kChunk, [&] {
      atomic_add(full<1, 1, INT64>(1), {kOutOfRange}, totals);
      check(false,
            "label {} at position {} of sequence {} is neither ignore_index ({}) nor in [0, {})",
            read(labels, {b, t + first}), t + first, b, ignore_index, vocabulary);
    });
  }
}

template <class T>
void hessian_vector_product(In<T, B, S, V> logits, In<T, B, S, V> tangent, In<INT64, B, S> labels,
                            Out<T, B, S, V> out, In<INT64, kTotals> totals, Index shift,
                            Index ignore_index) {
  using Real = accum_t<T>;
  for (auto [b, t] : grid(size(B), size(S))) {
    // Read together, so that a GPU waits for memory once before it can load the row.
    Index label = read(labels, {b, t + shift}, ignore_index);
    Index counted = read(totals, {kCounted});
    Index out_of_range = read(totals, {kOutOfRange});
    // On a GPU this launch is queued before the host can hear of a bad label.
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

void count(const Queue& queue, const TensorView<INT64>& labels, const TensorView<INT64>& totals,
           const CeHvpOptions& options, std::int64_t vocabulary) {
  static const auto counter = kernel("ce_hvp", count_labels);
  counter(queue, labels, totals, options.shift, options.ignore_index, vocabulary);
}

}  // namespace

template <FloatElement T>
void ce_hvp(const Queue& queue, const TensorView<T>& logits, const TensorView<T>& tangent,
            const TensorView<INT64>& labels, const TensorView<T>& out,
            const CeHvpOptions& options) {
  using detail::with_rank;
  const Dimensions& shape = logits.shape();
  if (shape.size() != 2 && shape.size() != 3)
    detail::refuse("ce_hvp", queue,
                   "logits must be [N, V] or [B, T, V], not " + detail::to_string(shape));
  detail::require_shape("ce_hvp", queue, "tangent", tangent.shape(), shape);
  detail::require_shape("ce_hvp", queue, "labels", labels.shape(),
                        std::span{shape.begin(), shape.size() - 1});
  detail::require_shape("ce_hvp", queue, "out", out.shape(), shape);
  if (!queue.device.shares_memory_with(labels.device()))
    detail::refuse("ce_hvp", queue,
                   "labels are on the device " + labels.device().name() +
                       ", but the launch is on " + queue.device.name());

  static const auto product = kernel("ce_hvp", hessian_vector_product<T>);
  const detail::Counters totals{queue};
  count(queue, with_rank(labels, 2), totals.view(), options, shape.back());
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
