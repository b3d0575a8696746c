// Sequences are cut into spans to fill the device, and a second launch merges the spans' sums.
#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include <pto/kernels/paged_attention.hpp>
#include <pto/kernels/support/arguments.hpp>
#include <pto/kernels/support/instantiate.hpp>
#include <pto/kernels/support/paged_cache.hpp>
#include <pto/kernels/support/softmax_sums.hpp>
#include <pto/kernels/support/variants.hpp>
#include <pto/temporary.hpp>

namespace pto::kernels {
namespace {

using namespace detail::paged;
using detail::SoftmaxSums;

/// How many query heads, which share their keys, each kernel takes in one grid iteration at most.
constexpr int kSweptHeads = 4;
constexpr int kMultipliedHeads = 16;
constexpr int kLargestMultipliedHead = 128;
/// Loaded together in a sweep, so that enough memory is in flight.
constexpr int kChunks = 4;

struct Features {
  int heads;
  bool multiplies;
  bool has_small_heads;

  friend bool operator==(const Features&, const Features&) = default;
};

template <class Real>
struct LoadedChunk {
  Tile<kSlots, D, Real> keys, values;
  Tile<kSlots, 1, Bool> is_token;
};

/// Each slot of a chunk keeps sums of its own, so no step has to combine rows.
template <class Real>
void attend(SoftmaxSums<kSlots, D, Real>& sums, const Tile<1, D, Real>& query,
            const std::array<LoadedChunk<Real>, kChunks>& chunks) {
  std::array<Tile<kSlots, 1, Real>, kChunks> scores;
  Tile<kSlots, 1, Real> top = sums.maximum;
  for (int k = 0; k < kChunks; ++k) {
    scores[k] =
        where(chunks[k].is_token, row_sum(col_expand_mul(chunks[k].keys, query)), -INFINITY);
    top = maximum(top, scores[k]);
  }
  sums.rescale(top);
  for (int k = 0; k < kChunks; ++k) {
    auto p = exp(scores[k] - top);
    sums.weight += p;
    sums.values = fma(chunks[k].values, row_expand<D>(p), sums.values);
  }
}

/// For any type and head size, with element-wise arithmetic.
template <class T>
auto sweeping_kernel(int heads) {
  using Real = accum_t<T>;
  const auto body = [heads](In<T, B, H, D> query, Pool<T> keys, Pool<T> values,
                            In<INT32, B, W> page_table, In<INT32, B> lengths,
                            Out<Real, B, H, S, 2> scales, Out<Real, B, H, S, D> partial,
                            Scalar<Real> scale) {
    for (auto [b, s, first_head] : grid(size(B), size(S), range(0, size(H), heads))) {
      const Span span{page_table, lengths, b, s, first_head};
      std::vector<SoftmaxSums<kSlots, D, Real>> sums(heads);
      for (Index first : range(span.start, span.stop, kChunks)) {
        std::array<LoadedChunk<Real>, kChunks> chunks;
        for (int k = 0; k < kChunks; ++k) {
          const Chunk chunk = span.chunk(first + k);
          chunks[k] = {cast<Real>(chunk.load_from<D>(keys)), cast<Real>(chunk.load_from<D>(values)),
                       row_index<kSlots, 1>() < chunk.tokens};
        }
        for (int h = 0; h < heads; ++h)
          attend<Real>(sums[h],
                       cast<Real>(load<1, D>(query, {b, first_head + h, 0}, {.fill = 0})) * scale,
                       chunks);
      }
      for (int h = 0; h < heads; ++h) {
        const SoftmaxSums<1, D, Real> total = sums[h].merged();
        store(total.maximum, {b, first_head + h, s, 0}, scales);
        store(total.weight, {b, first_head + h, s, 1}, scales);
        store(total.values, {b, first_head + h, s, 0}, partial);
      }
    }
  };
  return detail::named(kernel("paged_attention", body),
                       {"query", "keys", "values", "page_table", "lengths"});
}

/// For 16-bit types. A matrix unit is so much faster that it hardly matters how few rows are used.
template <class T, int Head>
auto multiplying_kernel(int heads) {
  const auto body = [heads](In<T, B, H, D> query, Pool<T> keys, Pool<T> values,
                            In<INT32, B, W> page_table, In<INT32, B> lengths,
                            Out<FP32, B, H, S, 2> scales, Out<FP32, B, H, S, D> partial,
                            Scalar<FP32> scale) {
    for (auto [b, s, first_head] : grid(size(B), size(S), range(0, size(H), heads))) {
      const Span span{page_table, lengths, b, s, first_head};
      const auto queries = load<kMultipliedHeads, Head>(query, {b, first_head, 0}, {.fill = 0});
      SoftmaxSums<kMultipliedHeads, Head, FP32> sums;
      for (Index number : range(span.start, span.stop)) {
        const Chunk chunk = span.chunk(number);
        auto scores =
            where(col_index<kMultipliedHeads, kSlots>() < cast<INT32>(chunk.tokens),
                  matmul(queries, transpose(chunk.load_from<Head>(keys))) * scale, -INFINITY);
        sums.rescale(maximum(sums.maximum, row_max(scores)));
        auto p = row_expand_expdif(scores, sums.maximum);
        sums.weight += row_sum(p);
        sums.values = matmul_acc(sums.values, cast<T>(p), chunk.load_from<Head>(values));
      }
      const StoreOptions own = {.valid_rows = heads};
      store(sums.maximum, {b, s, first_head, 0}, permute<0, 2, 1, 3>(scales), own);
      store(sums.weight, {b, s, first_head, 1}, permute<0, 2, 1, 3>(scales), own);
      store(sums.values, {b, s, first_head, 0}, permute<0, 2, 1, 3>(partial), own);
    }
  };
  return detail::named(kernel("paged_attention", body),
                       {"query", "keys", "values", "page_table", "lengths"});
}

template <class T>
auto span_kernel(const Features& features) {
  if constexpr (detail::is_half(T::dtype)) {
    if (features.multiplies)
      return features.has_small_heads
                 ? multiplying_kernel<T, kLargestMultipliedHead / 2>(features.heads)
                 : multiplying_kernel<T, kLargestMultipliedHead>(features.heads);
  }
  return sweeping_kernel<T>(features.heads);
}

void check_shapes(const Queue& queue, const Dimensions& query, const Dimensions& keys,
                  const Dimensions& table) {
  const auto refuse = [&](const std::string& rule, const Dimensions& given) {
    detail::refuse("paged_attention", queue, rule + ", not " + detail::to_string(given));
  };
  if (query.size() != 3) refuse("query must be [B, H, D]", query);
  if (keys.size() != 4 || keys[3] != query[2] || keys[2] == 0 || query[1] % keys[2] != 0)
    refuse("for the query " + detail::to_string(query) +
               ", keys must be [pages, page size, K, D] with K dividing H",
           keys);
  if (table.size() != 2 || table[0] != query[0])
    refuse("page_table must have a row for each of the " + std::to_string(query[0]) + " sequences",
           table);
}

std::int64_t count_spans(const Device& device, std::int64_t iterations, std::int64_t longest) {
  constexpr std::int64_t kShortestSpan = 256;
  const std::int64_t wanted = detail::is_gpu(device) ? 1024 : 256;
  return std::max<std::int64_t>(
      std::min(wanted / std::max<std::int64_t>(iterations, 1), longest / kShortestSpan), 1);
}

}  // namespace

template <FloatElement T>
void paged_attention(const Queue& queue, const TensorView<T>& query, const TensorView<T>& keys,
                     const TensorView<T>& values, const TensorView<INT32>& page_table,
                     const TensorView<INT32>& lengths, const TensorView<T>& out,
                     const PagedAttentionOptions& options) {
  constexpr std::string_view kName = "paged_attention";
  const Dimensions& shape = query.shape();
  check_shapes(queue, shape, keys.shape(), page_table.shape());
  detail::require_shape(kName, queue, "values", values.shape(), keys.shape());
  detail::require_shape(kName, queue, "lengths", lengths.shape(), {shape[0]});
  detail::require_output(kName, queue, "out", layout_of(out), shape);

  const std::int64_t sharing = shape[1] / keys.shape()[2];
  // A CPU pays for every row of a product, used or not.
  const bool multiplies =
      detail::is_half(T::dtype) && shape[2] <= kLargestMultipliedHead &&
      (queue.device.traits().kind != Device::Traits::Kind::cpu || sharing > kMultipliedHeads / 2);
  int heads = multiplies ? kMultipliedHeads : kSweptHeads;
  while (sharing % heads != 0) --heads;
  const std::int64_t spans = count_spans(queue.device, shape[0] * shape[1] / heads,
                                         page_table.shape()[1] * keys.shape()[1]);
  const TemporaryTensor<accum_t<T>> scales{queue, {shape[0], shape[1], spans, 2}};
  const TemporaryTensor<accum_t<T>> partial{queue, {shape[0], shape[1], spans, shape[2]}};
  const Features features{heads, multiplies, multiplies && 2 * shape[2] <= kLargestMultipliedHead};
  detail::kernel_with<span_kernel<T>>(features)(
      queue, query, keys, values, page_table, lengths, scales, partial,
      options.scale.value_or(1 / std::sqrt(static_cast<double>(shape[2]))));
  detail::merge_spans<T>(kName, queue, detail::with_rank(scales, 5), detail::with_rank(partial, 5),
                         detail::with_rank(out, 4));
}

PTO_FOR_FLOAT_TYPES(paged_attention);

}  // namespace pto::kernels
