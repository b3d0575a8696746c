// A query is one row, so there is no matrix product to share the cost of a key, and the work is to
// stream the cache. Sequences are cut into spans to fill the device; a second launch merges those.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include <pto/host/workspace.hpp>
#include <pto/kernels/arguments.hpp>
#include <pto/kernels/instantiate.hpp>
#include <pto/kernels/paged_attention.hpp>
#include <pto/kernels/variants.hpp>
#include <pto/pto.hpp>

namespace pto::kernels {
namespace {

constexpr Dim<"B"> B;
constexpr Dim<"H"> H;
constexpr Dim<"K"> K;
constexpr Dim<"D"> D;
constexpr Dim<"pages"> P;
constexpr Dim<"page size"> Z;
constexpr Dim<"table width"> W;
constexpr Dim<"spans"> S;

/// A chunk is this many consecutive slots of one page.
constexpr int kSlots = 16;
/// Loaded together, so that enough memory is in flight.
constexpr int kChunks = 4;
constexpr int kMostHeads = 4;

/// R separate softmax-weighted sums, each scaled by the exponential of its own maximum.
template <Extent R, class Real>
struct Sums {
  // Finite, so that having seen no key is not -inf less -inf.
  Tile<R, 1, Real> maximum = full<R, 1, Real>(std::numeric_limits<typename Real::host>::lowest());
  Tile<R, 1, Real> weight = zeros<R, 1, Real>();
  Tile<R, D, Real> values = zeros<R, D, Real>();

  [[nodiscard]] Sums<1, Real> merged() const {
    const Tile<1, 1, Real> top = col_max(maximum);
    auto scale = col_expand_expdif(maximum, top);
    return {top, col_sum(weight * scale), col_sum(row_expand_mul(values, scale))};
  }
};

template <class Real>
struct Chunk {
  Tile<kSlots, D, Real> keys, values;
  Tile<kSlots, 1, Bool> is_token;
};

/// Each slot of a chunk keeps sums of its own, so no step has to combine rows.
template <class Real>
void attend(Sums<kSlots, Real>& sums, const Tile<1, D, Real>& query,
            const std::array<Chunk<Real>, kChunks>& chunks) {
  std::array<Tile<kSlots, 1, Real>, kChunks> scores;
  Tile<kSlots, 1, Real> maximum = sums.maximum;
  for (int k = 0; k < kChunks; ++k) {
    scores[k] =
        where(chunks[k].is_token, row_sum(col_expand_mul(chunks[k].keys, query)), -INFINITY);
    maximum = pto::maximum(maximum, scores[k]);
  }
  auto decay = exp(sums.maximum - maximum);
  sums = {maximum, sums.weight * decay, row_expand_mul(sums.values, decay)};
  for (int k = 0; k < kChunks; ++k) {
    auto p = exp(scores[k] - maximum);
    sums.weight += p;
    sums.values += row_expand_mul(chunks[k].values, p);
  }
}

Index divide_up(const Index& a, const Index& b) { return (a + b - 1) / b; }

/// The keys and values of one head of one sequence.
template <class T>
struct Cache {
  In<T, P, K, Z, D> keys, values;
  In<INT32, B, W> page_table;
  Index sequence, head, length;
  Index chunks_in_page = divide_up(size(Z), kSlots);

  [[nodiscard]] Index chunk_count() const {
    return length / size(Z) * chunks_in_page + divide_up(length % size(Z), kSlots);
  }

  /// A chunk from `stop` on has no tokens.
  void fetch(Chunk<accum_t<T>>& chunk, const Index& wanted, const Index& stop) const {
    const Index number = minimum(wanted, stop - 1);
    const Index entry = cast<INT64>(cast<INT32>(number) / cast<INT32>(chunks_in_page));
    const Index slot = (number - entry * chunks_in_page) * kSlots;
    const Index page = cast<INT64>(read(page_table, {sequence, entry}));
    check((page >= 0) & (page < size(P)),
          "entry {} of sequence {} is the page {}, but there are {} pages", entry, sequence, page,
          size(P));
    const Index tokens = where(wanted < stop, minimum(length - entry * size(Z), size(Z)) - slot, 0);
    const auto load_slots = [&](const In<T, P, K, Z, D>& pool) {
      return load<kSlots, D>(pool, {page, head, slot, 0}, {.valid_rows = tokens, .fill = 0});
    };
    chunk = {cast<accum_t<T>>(load_slots(keys)), cast<accum_t<T>>(load_slots(values)),
             row_index<kSlots, 1>() < tokens};
  }
};

/// One grid iteration takes `heads` query heads, which share their keys.
template <class T>
auto span_kernel(int heads) {
  using Real = accum_t<T>;
  const auto body = [heads](In<T, B, H, D> query, In<T, P, Z, K, D> keys, In<T, P, Z, K, D> values,
                            In<INT32, B, W> page_table, In<INT32, B> lengths,
                            Out<Real, B, H, S, 2> scales, Out<Real, B, H, S, D> partial,
                            Scalar<Real> scale) {
    for (auto [b, span, first_head] : grid(size(B), size(S), range(0, size(H), heads))) {
      const Index length = cast<INT64>(read(lengths, {b}));
      check((length >= 0) & (length <= size(W) * size(Z)),
            "sequence {} has the length {}, but its table has room for {} tokens", b, length,
            size(W) * size(Z));
      const Cache<T> cache{permute<0, 2, 1, 3>(keys),
                           permute<0, 2, 1, 3>(values),
                           page_table,
                           b,
                           first_head / (size(H) / size(K)),
                           length};
      const Index share = divide_up(cache.chunk_count(), size(S) * kChunks) * kChunks;
      const Index stop = minimum((span + 1) * share, cache.chunk_count());

      std::vector<Sums<kSlots, Real>> sums(heads);
      for (Index first : range(span * share, stop, kChunks)) {
        std::array<Chunk<Real>, kChunks> chunks;
        for (int k = 0; k < kChunks; ++k) cache.fetch(chunks[k], first + k, stop);
        for (int h = 0; h < heads; ++h)
          attend<Real>(sums[h],
                       cast<Real>(load<1, D>(query, {b, first_head + h, 0}, {.fill = 0})) * scale,
                       chunks);
      }
      for (int h = 0; h < heads; ++h) {
        const Sums<1, Real> total = sums[h].merged();
        store(total.maximum, {b, first_head + h, span, 0}, scales);
        store(total.weight, {b, first_head + h, span, 1}, scales);
        store(total.values, {b, first_head + h, span, 0}, partial);
      }
    }
  };
  return kernel("paged_attention", body);
}

template <class T>
void merge_spans(In<accum_t<T>, B, H, S, 2> scales, In<accum_t<T>, B, H, S, D> partial,
                 Out<T, B, H, D> out) {
  for (auto [b, h] : grid(size(B), size(H))) {
    const Sums<S, accum_t<T>> spans{load<S, 1>(scales, {b, h, 0, 0}),
                                    load<S, 1>(scales, {b, h, 0, 1}),
                                    load<S, D>(partial, {b, h, 0, 0})};
    const auto total = spans.merged();
    store(cast<T>(row_expand_div(total.values, where(total.weight == 0, 1, total.weight))),
          {b, h, 0}, out);
  }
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
  const std::int64_t wanted = device.uses_host_memory() ? 64 : 1024;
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

  int heads = kMostHeads;
  while (shape[1] / keys.shape()[2] % heads != 0) --heads;
  const std::int64_t spans = count_spans(queue.device, shape[0] * shape[1] / heads,
                                         page_table.shape()[1] * keys.shape()[1]);
  const detail::Workspace<accum_t<T>> scales{queue, {shape[0], shape[1], spans, 2}};
  const detail::Workspace<accum_t<T>> partial{queue, {shape[0], shape[1], spans, shape[2]}};
  detail::kernel_with(heads, &span_kernel<T>)(
      queue, query, keys, values, page_table, lengths, scales, partial,
      options.scale.value_or(1 / std::sqrt(static_cast<double>(shape[2]))));
  static const auto merge = kernel(kName, merge_spans<T>);
  merge(queue, scales, partial, out);
}

PTO_FOR_FLOAT_TYPES(paged_attention);

}  // namespace pto::kernels
