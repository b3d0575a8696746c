#include <functional>

#include <pto/kernels/arguments.hpp>
#include <pto/kernels/labels.hpp>
#include <pto/kernels/variants.hpp>

namespace pto::detail {
namespace {

constexpr Dim<"B"> B;
constexpr Dim<"T"> S;
constexpr int kLongChunk = 256;
constexpr int kShortChunk = 16;

/// How many labels count in the chunk that starts at position t of sequence b.
template <int Length>
Index count_chunk(const Labels& labels, const Index& b, const Index& t, const Index& ignore_index,
                  const Index& vocabulary, const std::function<void()>& before_failing) {
  auto label = load<1, Length>(labels, {b, t}, {.fill = ignore_index});
  auto counted = label != ignore_index;
  auto out_of_range = counted & ((label < 0) | (label >= vocabulary));
  Index count = cast<INT64>(item(row_sum(counted)));
  Index first = item(row_min(where(out_of_range, col_index<1, Length>(), Length)));
  when(first < Length, [&] {
    before_failing();
    check(false,
          "label {} at position {} of sequence {} is neither ignore_index ({}) nor in [0, {})",
          read(labels, {b, t + first}), t + first, b, ignore_index, vocabulary);
  });
  return count;
}

void count_all(Labels labels, InOut<INT64, Counters::kCount> totals, Index shift,
               Index ignore_index, Index vocabulary) {
  const auto add = [&](int word, const Index& amount) {
    atomic_add(full<1, 1, INT64>(amount), {word}, totals);
  };
  for (auto [b, t] : grid(size(B), range(shift, size(S), kLongChunk)))
    add(kCounted, count_chunk<kLongChunk>(labels, b, t, ignore_index, vocabulary,
                                          [&] { add(kOutOfRange, 1); }));
}

}  // namespace

void require_labels(std::string_view function, const Queue& queue, const Dimensions& logits,
                    const TensorView<INT64>& labels) {
  if (logits.size() != 2 && logits.size() != 3)
    refuse(function, queue, "logits must be [N, V] or [B, T, V], not " + to_string(logits));
  require_shape(function, queue, "labels", labels.shape(),
                std::span{logits.begin(), logits.size() - 1});
  require_device(function, queue, "labels", labels.device());
}

void count_labels(const Queue& queue, const TensorView<INT64>& labels, const LabelRules& rules,
                  const Counters& totals) {
  const auto& counter = detail::kernel_of<count_all>("count_labels");
  counter(queue, with_rank(labels, 2), totals.view(), rules.shift, rules.ignore_index,
          rules.vocabulary);
}

Index count_labels(const Labels& labels, const Index& shift, const Index& ignore_index,
                   const Index& vocabulary) {
  Index count = 0;
  for (Index b : range(size(B)))
    for (Index t : range(shift, size(S), kShortChunk))
      count += count_chunk<kShortChunk>(labels, b, t, ignore_index, vocabulary, [] {});
  return count;
}

}  // namespace pto::detail
