#include <cmath>
#include <numbers>

#include <pto/kernels/support/flash_attention.hpp>
#include <pto/kernels/support/instantiate.hpp>
#include <pto/kernels/support/variants.hpp>

namespace pto::detail::flash {
namespace {

template <class Lengths>
Index length_of(const std::string& name, bool is_given, const Lengths& lengths,
                const Index& sequence, const Index& most) {
  if (!is_given) return most;
  const Index length = read(lengths, {sequence});
  check((length >= 0) & (length <= most), name + ": the length {} of sequence {} is not in [0, {}]",
        length, sequence, most);
  return length;
}

/// The end of the keys that a block sees, whose `rows` queries start at `first`.
Index end_of_keys(const Features& features, const Index& first, int rows, const Index& queries,
                  const Index& keys, const Index& diagonal) {
  Index stop = keys;
  if (features.has_query_lengths) stop = where(first < queries, keys, 0);
  if (features.causal != Causal::none) stop = minimum(stop, diagonal + rows);
  return stop;
}

/// Which of the keys from `first` on each query sees. `diagonal` is the first query's last.
template <int Queries, int Keys>
Tile<Queries, Keys, Bool> seen_keys(Causal causal, const Index& first, const Index& keys,
                                    const Index& diagonal) {
  const auto key = col_index<Queries, Keys>();
  const auto clamped = [](const Index& x) { return cast<INT32>(minimum(x, Keys)); };
  Tile<Queries, Keys, Bool> is_seen = key < clamped(keys - first);
  if (causal != Causal::none)
    is_seen &= key <= row_index<Queries, Keys>() + clamped(diagonal - first);
  return is_seen;
}

template <class T, int Queries, int Keys, int Head>
Attention<T> flash_attention(const Features& features) {
  using Real = accum_t<T>;
  using Column = Tile<Queries, 1, Real>;
  using Scores = Tile<Queries, Keys, Real>;
  const auto body = [features](In<T, B, H, Sq, D> q, In<T, B, G, Sk, D> k, In<T, B, G, Sk, D> v,
                               Out<T, B, H, Sq, D> out, In<INT32, B> query_lengths,
                               In<INT32, B> key_lengths, In<T, B, H, Sq, Sk> bias,
                               Out<Real, L, H, Sq, 1> log_sum_exp, Scalar<Real> scale) {
    const Scalar<Real> factor = features.scales_scores ? Scalar<Real>{1} : scale;
    const Scalar<Real> rate = factor * std::numbers::log2e;
    const Index blocks = (size(Sq) + (Queries - 1)) / Queries;
    // Under a causal mask the last queries have the most to do, so they go first.
    for (auto [b, h, from_end] : grid(size(B), size(H), blocks)) {
      const Index i = maximum(blocks - 1 - from_end, 0) * Queries;
      const Index g = h / (size(H) / size(G));
      const Index queries =
          length_of("query_lengths", features.has_query_lengths, query_lengths, b, size(Sq));
      const Index keys =
          length_of("key_lengths", features.has_key_lengths, key_lengths, b, size(Sk));
      Index diagonal = i;
      if (features.causal == Causal::bottom_right) diagonal += keys - queries;
      const Index stop = end_of_keys(features, i, Queries, queries, keys, diagonal);

      const auto query = load<Queries, Head>(q, {b, h, i, 0}, {.fill = 0});
      Column top = full<Queries, 1, Real>(-HUGE_VAL);
      Column total = zeros<Queries, 1, Real>();
      Tile<Queries, Head, Real> sum = zeros<Queries, Head, Real>();
      for (Index j : range(0, stop, Keys)) {
        const LoadOptions<T> present = {.valid_rows = keys - j, .fill = 0};
        Scores scores = matmul(query, transpose(load<Keys, Head>(k, {b, g, j, 0}, present)));
        if (features.has_bias)
          scores =
              fma(scores, scale, cast<Real>(load<Queries, Keys>(bias, {b, h, i, j}, {.fill = 0})));
        else if (features.scales_scores)
          scores *= scale;
        scores =
            where(seen_keys<Queries, Keys>(features.causal, j, keys, diagonal), scores, -HUGE_VAL);

        const Column new_top = maximum(top, row_max(scores));
        const Column shift = where(new_top == -HUGE_VAL, 0, new_top);
        const Scores weights = exp2(row_expand_sub(scores, shift) * rate);
        const Column decay = exp2((top - shift) * rate);
        total = fma(total, decay, row_sum(weights));
        sum = matmul_acc(row_expand_mul(sum, decay), cast<T>(weights),
                         load<Keys, Head>(v, {b, g, j, 0}, present));
        top = new_top;
      }

      const Tile is_blank = (total == 0) | (row_index<Queries, 1>() >= queries - i);
      sum = row_expand_mul(sum, recip(where(is_blank, 1, total)));
      if (features.has_query_lengths) sum = where(row_expand<Head>(is_blank), 0, sum);
      store(cast<T>(sum), {b, h, i, 0}, out);
      if (features.has_log_sum_exp)
        store(where(is_blank, -HUGE_VAL, top * factor + log(total)), {b, h, i, 0}, log_sum_exp);
    }
  };
  return named(kernel("attention", body, {.approximate_functions = is_half(T::dtype)}),
               {"q", "k", "v", "out", "query_lengths", "key_lengths", "bias", "log_sum_exp"});
}

template <class T, int Head, int... LargerHeads>
Attention<T> for_head_size(const Features& features) {
  if constexpr (sizeof...(LargerHeads) > 0)
    if (features.head_size > Head) return for_head_size<T, LargerHeads...>(features);
  // With small heads the softmax is most of the work, and a third warpgroup helps to hide it.
  if constexpr (is_half(T::dtype) && Head <= 64)
    if (features.tiles == Tiles::Large && !features.has_bias)
      return flash_attention<T, 192, 128, Head>(features);
  // Scores and sums must fit a GPU's registers together.
  if constexpr (T::dtype != DType::FP64)
    if (features.tiles == Tiles::Large)
      return flash_attention<T, 128, (Head <= 128 ? 128 : 64), Head>(features);
  if constexpr (is_half(T::dtype) && Head == kLargestHead)
    if (features.tiles == Tiles::Middling) return flash_attention<T, 64, 32, Head>(features);
  return flash_attention<T, 32, 32, Head>(features);
}

}  // namespace

template <class T>
Attention<T> make_kernel(const Features& features) {
  return for_head_size<T, 32, 64, 96, 128, 192, kLargestHead>(features);
}

PTO_FOR_FLOAT_TYPES(make_kernel);

}  // namespace pto::detail::flash
