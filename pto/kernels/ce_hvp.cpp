#include <variant>

#include <pto/ad.hpp>
#include <pto/kernels/ce_hvp.hpp>
#include <pto/kernels/support/arguments.hpp>
#include <pto/kernels/support/instantiate.hpp>
#include <pto/kernels/support/labels.hpp>
#include <pto/kernels/support/variants.hpp>

namespace pto::kernels {
namespace {

using namespace detail::labelled;

constexpr Dim<"V"> V;

/// The label's own logit is left out of the loss, since it has no curvature.
template <class Real>
Tile<1, V, Real> product_of(const Tile<1, V, Real>& logits, const Tile<1, V, Real>& tangent,
                            const Index& n) {
  const auto loss = [&](const Tile<1, V, Real>& x) {
    return (row_max(x) + log(row_sum(row_expand_expdif(x, row_max(x))))) / cast<Real>(n);
  };
  return ad::hvp(loss, logits, tangent);
}

template <class T, class U>
auto product_kernel(std::monostate /*features*/) {
  using Real = accum_t<T>;
  const auto body = [](In<T, B, S, V> logits, In<U, B, S, V> tangent, Labels labels,
                       Out<U, B, S, V> out, Optional<In<INT64, 1>> count, Index shift,
                       Index ignore_index) {
    Index n = count_checked(labels, shift, ignore_index, size(V));
    when(present(count), [&] { n = read(count, {0}); });
    for (auto [b, t] : grid(size(B), size(S))) {
      const auto clear = [&] { store(zeros<1, V, U>(), {b, t, 0}, out); };
      const auto multiply = [&] {
        const Tile<1, V, Real> x = cast<Real>(load<1, V>(logits, {b, t, 0}));
        const Tile<1, V, Real> u = cast<Real>(load<1, V>(tangent, {b, t, 0}));
        store(cast<U>(product_of(x, u, n)), {b, t, 0}, out);
      };
      when(read(labels, {b, t + shift}, ignore_index) == ignore_index, clear, multiply);
    }
  };
  return detail::named(kernel("ce_hvp", body), {"logits", "tangent", "labels", "out", "count"});
}

template <class T, class U>
void multiply(const Queue& queue, const TensorView<T>& logits, const TensorView<U>& tangent,
              const TensorView<INT64>& labels, const TensorView<U>& out,
              const CeHvpOptions& options) {
  using detail::with_rank;
  const Dimensions& shape = logits.shape();
  require_labels("ce_hvp", queue, shape, labels);
  detail::require_shape("ce_hvp", queue, "tangent", tangent.shape(), shape);
  detail::require_shape("ce_hvp", queue, "out", out.shape(), shape);
  if (options.count) detail::require_shape("ce_hvp", queue, "count", options.count->shape(), {1});

  detail::kernel_with<product_kernel<T, U>>(std::monostate{})(
      queue, with_rank(logits, 3), with_rank(tangent, 3), with_rank(labels, 2), with_rank(out, 3),
      options.count, options.shift, options.ignore_index);
}

}  // namespace

template <FloatElement T>
void ce_hvp(const Queue& queue, const TensorView<T>& logits, const TensorView<T>& tangent,
            const TensorView<INT64>& labels, const TensorView<T>& out,
            const CeHvpOptions& options) {
  multiply(queue, logits, tangent, labels, out, options);
}

template <FloatElement T, detail::SameOrWide<T> U>
  requires(!std::same_as<T, U>)
void ce_hvp(const Queue& queue, const TensorView<T>& logits, const TensorView<U>& tangent,
            const TensorView<INT64>& labels, const TensorView<U>& out,
            const CeHvpOptions& options) {
  multiply(queue, logits, tangent, labels, out, options);
}

PTO_FOR_FLOAT_TYPES(ce_hvp);
template decltype(ce_hvp<FP16, FP32>) ce_hvp<FP16, FP32>;
template decltype(ce_hvp<BF16, FP32>) ce_hvp<BF16, FP32>;

}  // namespace pto::kernels
