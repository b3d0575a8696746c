#include <pto/kernels/arguments.hpp>
#include <pto/kernels/ce_hvp.hpp>
#include <pto/kernels/instantiate.hpp>
#include <pto/kernels/labels.hpp>
#include <pto/kernels/variants.hpp>

namespace pto::kernels {
namespace {

constexpr Dim<"B"> B;
constexpr Dim<"T"> S;
constexpr Dim<"V"> V;

struct Features {
  bool counts_labels;  ///< Itself, with no launch before it.
  bool has_count;

  friend bool operator==(const Features&, const Features&) = default;
};

template <class Real>
Tile<1, V, Real> product_of(const Tile<1, V, Real>& x, const Tile<1, V, Real>& u, const Index& n) {
  auto e = row_expand_expdif(x, row_max(x));
  auto total = row_sum(e);
  auto centred = row_expand_sub(u, row_sum(e * u) / total);
  return row_expand_mul(e, recip(total * cast<Real>(n))) * centred;
}

template <class T>
auto product_kernel(const Features& features) {
  using Real = accum_t<T>;
  const auto body = [features](In<T, B, S, V> logits, In<T, B, S, V> tangent, detail::Labels labels,
                               Out<T, B, S, V> out, detail::Totals totals, In<INT64, 1> count,
                               Index shift, Index ignore_index) {
    for (auto [b, t] : grid(size(B), size(S))) {
      // Read together, so that a GPU waits for memory once before it can load the row.
      const Index label = read(labels, {b, t + shift}, ignore_index);
      Index n = features.counts_labels ? detail::count_labels(labels, shift, ignore_index, size(V))
                                       : read(totals, {detail::kCounted});
      if (features.has_count) n = read(count, {0});
      Scalar<Bool> labels_are_valid = true;
      if (!features.counts_labels) labels_are_valid = read(totals, {detail::kOutOfRange}) == 0;

      const auto clear = [&] { store(zeros<1, V, T>(), {b, t, 0}, out); };
      const auto multiply = [&] {
        const Tile<1, V, Real> x = cast<Real>(load<1, V>(logits, {b, t, 0}));
        const Tile<1, V, Real> u = cast<Real>(load<1, V>(tangent, {b, t, 0}));
        store(cast<T>(product_of(x, u, n)), {b, t, 0}, out);
      };
      when(labels_are_valid, [&] { when(label == ignore_index, clear, multiply); });
    }
  };
  return detail::named(kernel("ce_hvp", body),
                       {"logits", "tangent", "labels", "out", "totals", "count"});
}

/// Whether the work takes less time than a second launch would.
bool is_tiny(const Dimensions& logits) {
  const std::int64_t sequences = logits.size() == 3 ? logits[0] : 1;
  return sequences <= 4 && sequences * logits[logits.size() - 2] <= 32 &&
         detail::element_count(logits) <= 1 << 16;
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
  if (options.count) detail::require_shape("ce_hvp", queue, "count", options.count->shape(), {1});

  const Features features{is_tiny(shape), options.count.has_value()};
  std::optional<detail::Counters> totals;
  if (!features.counts_labels)
    detail::count_labels(queue, labels, {options.ignore_index, options.shift, shape.back()},
                         totals.emplace(queue));
  detail::kernel_with<product_kernel<T>>(features)(
      queue, with_rank(logits, 3), with_rank(tangent, 3), with_rank(labels, 2), with_rank(out, 3),
      totals ? totals->view() : detail::unused<INT64>(queue, {detail::Counters::kCount}),
      options.count.value_or(detail::unused<INT64>(queue, {1})), options.shift,
      options.ignore_index);
}

PTO_FOR_FLOAT_TYPES(ce_hvp);

}  // namespace pto::kernels
