#include <pto/kernels/support/arguments.hpp>
#include <pto/kernels/support/labels.hpp>
#include <pto/kernels/support/variants.hpp>
#include <pto/temporary.hpp>

namespace pto::detail {
namespace {

constexpr Dim<"B"> B;
constexpr Dim<"T"> S;
constexpr int kChunk = 256;
/// A GPU waits for memory once for these many scalars.
constexpr int kReadTogether = 8;

// The words of the totals.
constexpr int kCounted = 0;
constexpr int kOutOfRange = 1;

/// Of one label or a tile of them.
template <class Label>
auto is_out_of_range(const Label& label, const Index& ignore_index, const Index& vocabulary) {
  return (label != ignore_index) & ((label < 0) | (label >= vocabulary));
}

void report(const Labels& labels, const Index& b, const Index& t, const Index& ignore_index,
            const Index& vocabulary) {
  check(false, "label {} at position {} of sequence {} is neither ignore_index ({}) nor in [0, {})",
        read(labels, {b, t}), t, b, ignore_index, vocabulary);
}

void count_all(Labels labels, InOut<INT64, kTotals> totals, Index shift, Index ignore_index,
               Index vocabulary) {
  for (auto [b, t] : grid(size(B), range(shift, size(S), kChunk))) {
    auto label = load<1, kChunk>(labels, {b, t}, {.fill = ignore_index});
    auto counted = label != ignore_index;
    auto out_of_range = is_out_of_range(label, ignore_index, vocabulary);
    const Tile<1, 1, INT64> count = cast<INT64>(row_sum(counted));
    const Index first = item(row_min(where(out_of_range, col_index<1, kChunk>(), kChunk)));
    when(first < kChunk, [&] {
      atomic_add(full<1, 1, INT64>(1), {kOutOfRange}, totals);
      report(labels, b, t + first, ignore_index, vocabulary);
    });
    atomic_add(count, {kCounted}, totals);
  }
}

/// Every thread that has a share of the logits would read every label.
bool are_few(const Dimensions& logits, std::int64_t labels) {
  const std::int64_t sequences = logits.size() == 3 ? logits[0] : 1;
  return sequences <= 4 && labels <= 32 && labels * element_count(logits) <= 1 << 24;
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

LabelCount::LabelCount(const Queue& queue, const Dimensions& logits,
                       const TensorView<INT64>& labels, const LabelRules& rules)
    : totals_(unused<INT64>(queue, {kTotals})) {
  if (are_few(logits, labels.size())) return;
  totals_ = TemporaryTensor<INT64>::zeros(queue, {kTotals});
  kernel_of<count_all>("count_labels")(queue, with_rank(labels, 2), totals_, rules.shift,
                                       rules.ignore_index, logits.back());
}

LabelTotals::LabelTotals(bool counts_itself, const Totals& totals, const Labels& labels,
                         const Index& shift, const Index& ignore_index, const Index& vocabulary,
                         Turn turn) {
  if (!counts_itself) {
    counted = read(totals, {kCounted});
    are_valid = read(totals, {kOutOfRange}) == 0;
    return;
  }
  const auto is_bad = [&](const Index& label) {
    return is_out_of_range(label, ignore_index, vocabulary);
  };
  for (Index b : range(size(B))) {
    Scalar<Bool> has_bad = false;
    for (Index t : range(shift, size(S), kReadTogether)) {
      for (int k = 0; k < kReadTogether; ++k) {
        const Index label = read(labels, {b, t + k}, ignore_index);
        counted += cast<INT64>(label != ignore_index);
        has_bad = has_bad | is_bad(label);
      }
    }
    if (turn == Turn::Later) {
      are_valid = are_valid & !has_bad;
    } else {
      when(has_bad, [&] {
        for (Index t : range(shift, size(S)))
          when(is_bad(read(labels, {b, t})),
               [&] { report(labels, b, t, ignore_index, vocabulary); });
      });
    }
  }
}

}  // namespace pto::detail
