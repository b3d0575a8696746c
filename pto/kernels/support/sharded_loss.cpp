#include <pto/kernels/support/sharded_loss.hpp>
#include <pto/kernels/support/variants.hpp>
#include <pto/pto.hpp>

namespace pto::detail {
namespace {

constexpr Dim<"B"> B;
constexpr Dim<"T"> S;
constexpr Dim<"V"> V;

template <class T>
auto row_at(const In<T, B, S, V>& rows, const Index& b, const Index& t) {
  return cast<accum_t<T>>(load<1, V>(rows, {b, t, 0}));
}

template <class T, bool Weighted>
void sum_columns(In<T, B, S, V> logits, In<T, B, S, V> tangent, In<INT64, B, S> labels,
                 Index ignore_index, In<INT64, 1> vocabulary, Out<accum_t<T>, 3, B, S> sums) {
  for (auto [b, t] : grid(size(B), size(S))) {
    Index label = read(labels, {b, t});
    Index classes = read(vocabulary, {0});
    when(label != ignore_index, [&] {
      check((label >= 0) & (label < classes),
            "label {} for position {} of sequence {} is neither ignore_index ({}) nor in [0, {})",
            label, t, b, ignore_index, classes);
      auto x = row_at(logits, b, t);
      auto largest = row_max(x);
      auto e = row_expand_expdif(x, largest);
      auto total = row_sum(e);
      auto third = [&] {
        if constexpr (Weighted)
          return row_sum(e * row_at(tangent, b, t));
        else
          return row_sum(row_expand_sub(x, largest));
      }();
      store(largest, {0, b, t}, sums);
      store(total, {1, b, t}, sums);
      store(third, {2, b, t}, sums);
    });
  }
}

template <class T>
void write_product(In<T, B, S, V> logits, In<T, B, S, V> tangent, In<Bool, B, S> counted,
                   In<accum_t<T>, 3, B, S> terms, Out<T, B, S, V> out) {
  for (auto [b, t] : grid(size(B), size(S))) {
    auto largest = read(terms, {0, b, t});
    auto scale = read(terms, {1, b, t});
    auto mean = read(terms, {2, b, t});
    when(
        read(counted, {b, t}),
        [&] {
          auto p = exp(row_at(logits, b, t) - largest) * scale;
          store(cast<T>(p * (row_at(tangent, b, t) - mean)), {b, t, 0}, out);
        },
        [&] { store(zeros<1, V, T>(), {b, t, 0}, out); });
  }
}

template <class T>
void write_gradient(In<T, B, S, V> logits, In<INT64, B, S> columns, In<Bool, B, S> counted,
                    In<accum_t<T>, 4, B, S> terms, Out<T, B, S, V> out) {
  for (auto [b, t] : grid(size(B), size(S))) {
    Index column = read(columns, {b, t});
    auto largest = read(terms, {0, b, t});
    auto scale = read(terms, {1, b, t});
    auto spread = read(terms, {2, b, t});
    auto peak = read(terms, {3, b, t});
    when(
        read(counted, {b, t}),
        [&] {
          auto p = exp(row_at(logits, b, t) - largest) * scale;
          auto target = where(col_index<1, V>() == column, spread + peak, spread);
          store(cast<T>(p - target), {b, t, 0}, out);
        },
        [&] { store(zeros<1, V, T>(), {b, t, 0}, out); });
  }
}

}  // namespace

template <FloatElement T>
void shard_sums(const Queue& queue, const TensorView<T>& logits,
                const kernels::OptionalView<T>& tangent, const TensorView<INT64>& labels,
                std::int64_t ignore_index, const TensorView<INT64>& vocabulary,
                const TensorView<accum_t<T>>& sums) {
  const auto& weighted = detail::kernel_of<sum_columns<T, true>>("shard_sums");
  const auto& plain = detail::kernel_of<sum_columns<T, false>>("shard_sums");
  (tangent ? weighted : plain)(queue, logits, tangent.value_or(logits), labels, ignore_index,
                               vocabulary, sums);
}

template <FloatElement T>
void shard_hvp(const Queue& queue, const TensorView<T>& logits, const TensorView<T>& tangent,
               const TensorView<Bool>& counted, const TensorView<accum_t<T>>& terms,
               const TensorView<T>& out) {
  const auto& product = detail::kernel_of<write_product<T>>("shard_hvp");
  product(queue, logits, tangent, counted, terms, out);
}

template <FloatElement T>
void shard_gradient(const Queue& queue, const TensorView<T>& logits,
                    const TensorView<INT64>& columns, const TensorView<Bool>& counted,
                    const TensorView<accum_t<T>>& terms, const TensorView<T>& out) {
  const auto& gradient = detail::kernel_of<write_gradient<T>>("shard_gradient");
  gradient(queue, logits, columns, counted, terms, out);
}

#define PTO_INSTANTIATE(T)                                                                      \
  template void shard_sums(const Queue&, const TensorView<T>&, const kernels::OptionalView<T>&, \
                           const TensorView<INT64>&, std::int64_t, const TensorView<INT64>&,    \
                           const TensorView<accum_t<T>>&);                                      \
  template void shard_hvp(const Queue&, const TensorView<T>&, const TensorView<T>&,             \
                          const TensorView<Bool>&, const TensorView<accum_t<T>>&,               \
                          const TensorView<T>&);                                                \
  template void shard_gradient(const Queue&, const TensorView<T>&, const TensorView<INT64>&,    \
                               const TensorView<Bool>&, const TensorView<accum_t<T>>&,          \
                               const TensorView<T>&)
PTO_INSTANTIATE(FP64);
PTO_INSTANTIATE(FP32);
PTO_INSTANTIATE(FP16);
PTO_INSTANTIATE(BF16);
#undef PTO_INSTANTIATE

}  // namespace pto::detail
