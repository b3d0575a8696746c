#include <cmath>
#include <numbers>

#include <pto/kernels/attention.hpp>
#include <pto/kernels/matrix_support.hpp>
#include <pto/pto.hpp>

namespace pto::kernels {
namespace {

constexpr Dim<"B"> B;
constexpr Dim<"H"> H;
constexpr Dim<"G"> G;
constexpr Dim<"Sq"> Sq;
constexpr Dim<"Sk"> Sk;
constexpr Dim<"D"> D;
constexpr Dim<"logged"> Logged;  // B, or none of it.

constexpr int kLargestHead = 256;

struct Features {
  std::int64_t head_size;
  bool has_large_tiles;
  Causal causal;
  bool has_query_lengths, has_key_lengths, has_bias, has_log_sum_exp;
  /// Otherwise the scale is positive, keeps the order of the scores, and joins the exponent.
  bool scales_scores;

  friend auto operator<=>(const Features&, const Features&) = default;
};

template <class Lengths>
Index length_of(bool is_given, const Lengths& lengths, const Index& sequence, const Index& most) {
  if (!is_given) return most;
  const Index length = read(lengths, {sequence});
  check((length >= 0) & (length <= most), "the length {} of sequence {} is not in [0, {}]", length,
        sequence, most);
  return length;
}

template <class T, int Queries, int Keys, int Head>
auto flash_attention(const Features& features) {
  using Real = accum_t<T>;
  using Column = Tile<Queries, 1, Real>;
  using Scores = Tile<Queries, Keys, Real>;
  const auto body = [features](In<T, B, H, Sq, D> q, In<T, B, G, Sk, D> k, In<T, B, G, Sk, D> v,
                               Out<T, B, H, Sq, D> out, In<INT32, B> query_lengths,
                               In<INT32, B> key_lengths, In<T, B, H, Sq, Sk> bias,
                               Out<Real, Logged, H, Sq, 1> log_sum_exp, Scalar<Real> scale) {
    const Scalar<Real> factor = features.scales_scores ? Scalar<Real>{1} : scale;
    const Scalar<Real> rate = factor * std::numbers::log2e;
    const Index blocks = (size(Sq) + (Queries - 1)) / Queries;
    // Under a causal mask the last queries have the most to do, so they go first.
    for (auto [b, h, from_end] : grid(size(B), size(H), blocks)) {
      const Index i = maximum(blocks - 1 - from_end, 0) * Queries;
      const Index g = h / (size(H) / size(G));
      const Index queries = length_of(features.has_query_lengths, query_lengths, b, size(Sq));
      const Index keys = length_of(features.has_key_lengths, key_lengths, b, size(Sk));
      Index diagonal = i;
      if (features.causal == Causal::bottom_right) diagonal += keys - queries;
      Index stop = keys;
      if (features.has_query_lengths) stop = where(i < queries, keys, 0);
      if (features.causal != Causal::none) stop = minimum(stop, diagonal + Queries);

      const auto query = load<Queries, Head>(q, {b, h, i, 0}, {.fill = 0});
      Column top = full<Queries, 1, Real>(-HUGE_VAL);
      Column total = zeros<Queries, 1, Real>();
      Tile<Queries, Head, Real> sum = zeros<Queries, Head, Real>();
      for (Index j : range(0, stop, Keys)) {
        const LoadOptions<T> present = {.valid_rows = keys - j, .fill = 0};
        Scores scores = matmul(query, transpose(load<Keys, Head>(k, {b, g, j, 0}, present)));
        if (features.scales_scores) scores *= scale;
        if (features.has_bias)
          scores += cast<Real>(load<Queries, Keys>(bias, {b, h, i, j}, {.fill = 0}));
        const auto key = col_index<Queries, Keys>();
        const auto clamped = [](const Index& x) { return cast<INT32>(minimum(x, Keys)); };
        Tile<Queries, Keys, Bool> is_seen = key < clamped(keys - j);
        if (features.causal != Causal::none)
          is_seen &= key <= row_index<Queries, Keys>() + clamped(diagonal - j);
        scores = where(is_seen, scores, -HUGE_VAL);

        const Column new_top = maximum(top, row_max(scores));
        const Column shift = where(new_top == -HUGE_VAL, 0, new_top);
        const Scores weights = exp2(row_expand_sub(scores, shift) * rate);
        const Column decay = exp2((top - shift) * rate);
        total = total * decay + row_sum(weights);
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
  return kernel("attention", body, {.approximate_functions = detail::is_half(T::dtype)});
}

template <class T, int Head, int... LargerHeads>
auto attention_kernel(const Features& features) {
  if constexpr (sizeof...(LargerHeads) > 0)
    if (features.head_size > Head) return attention_kernel<T, LargerHeads...>(features);
  // With small heads the softmax is most of the work, and a third warpgroup helps to hide it.
  if constexpr (detail::is_half(T::dtype) && Head <= 64)
    if (features.has_large_tiles && !features.has_bias)
      return flash_attention<T, 192, 128, Head>(features);
  // Scores and sums must fit a GPU's registers together.
  if constexpr (T::dtype != DType::FP64)
    if (features.has_large_tiles)
      return flash_attention<T, 128, (Head <= 128 ? 128 : 64), Head>(features);
  return flash_attention<T, 32, 32, Head>(features);
}

bool suits_large_tiles(const Device& device, DType dtype, std::int64_t queries) {
  const detail::Multiplier multiplier = detail::multiplier_of(device);
  return queries > 32 && (multiplier == detail::Multiplier::Vectors ||
                          (multiplier == detail::Multiplier::Gpu && detail::is_half(dtype)));
}

template <class T>
TensorView<T> as_columns(const TensorView<T>& view) {
  return detail::with_rank(view, 4).permute({1, 2, 3, 0});
}

void check_heads(const Queue& queue, const Dimensions& q, const Dimensions& k) {
  const auto refuse = [&](const std::string& rule) {
    detail::refuse(
        "attention", queue,
        rule + ", but q is " + detail::to_string(q) + " and k is " + detail::to_string(k));
  };
  if (q.size() != 4 || k.size() != 4 || q[0] != k[0] || q[3] != k[3])
    refuse("q must be [B, H, Sq, D] and k [B, G, Sk, D]");
  if (q[1] > 0 && (k[1] == 0 || q[1] % k[1] != 0)) refuse("the heads of k must divide those of q");
  if (q[3] < 1 || q[3] > kLargestHead) refuse("the head size must be from 1 to 256");
}

}  // namespace

template <FloatElement T>
void attention(const Queue& queue, const TensorView<T>& q, const TensorView<T>& k,
               const TensorView<T>& v, const TensorView<T>& out,
               const AttentionOptions<std::type_identity_t<T>>& options) {
  const Dimensions& shape = q.shape();
  check_heads(queue, shape, k.shape());
  const auto require = [&](const char* name, const auto& view, const Dimensions& wanted) {
    detail::require_shape("attention", queue, name, view.shape(), wanted);
  };
  require("v", v, k.shape());
  require("out", out, shape);
  if (options.query_lengths) require("query_lengths", *options.query_lengths, {shape[0]});
  if (options.key_lengths) require("key_lengths", *options.key_lengths, {shape[0]});
  if (options.log_sum_exp)
    require("log_sum_exp", *options.log_sum_exp, {shape[0], shape[1], shape[2]});
  if (detail::starts_together(out, k) || detail::starts_together(out, v))
    detail::refuse("attention", queue, "out is k or v, which every query reads");

  const Dimensions scores{shape[0], shape[1], shape[2], k.shape()[2]};
  const double scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(shape[3])));
  const Features features{(shape[3] + 31) / 32 * 32,
                          suits_large_tiles(queue.device, T::dtype, shape[2]),
                          options.causal,
                          options.query_lengths.has_value(),
                          options.key_lengths.has_value(),
                          options.bias.has_value(),
                          options.log_sum_exp.has_value(),
                          options.bias || !(scale > 1e-30 && scale < 1e30)};
  const auto no_lengths = detail::unused<INT32>(queue, {shape[0]});
  detail::kernel_with(features, &attention_kernel<T, 32, 64, 96, 128, 192, kLargestHead>)(
      queue, q, k, v, out, options.query_lengths.value_or(no_lengths),
      options.key_lengths.value_or(no_lengths),
      options.bias ? detail::repeated_to("attention", queue, "bias", *options.bias, scores)
                   : detail::unused<T>(queue, scores),
      options.log_sum_exp ? as_columns(*options.log_sum_exp)
                          : detail::unused<accum_t<T>>(queue, {0, shape[1], shape[2], 1}),
      scale);
}

#define PTO_INSTANTIATE(T)                                                          \
  template void attention(const Queue&, const TensorView<T>&, const TensorView<T>&, \
                          const TensorView<T>&, const TensorView<T>&, const AttentionOptions<T>&)
PTO_INSTANTIATE(FP64);
PTO_INSTANTIATE(FP32);
PTO_INSTANTIATE(FP16);
PTO_INSTANTIATE(BF16);
#undef PTO_INSTANTIATE

}  // namespace pto::kernels
