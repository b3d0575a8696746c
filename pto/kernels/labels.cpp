#include <pto/kernels/arguments.hpp>
#include <pto/kernels/labels.hpp>
#include <pto/pto.hpp>

namespace pto::detail {
namespace {

constexpr Dim<"B"> B;
constexpr Dim<"T"> S;

void count(In<INT64, B, S> labels, InOut<INT64, Counters::kCount> totals, Index shift,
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

}  // namespace

void require_labels(std::string_view function, const Queue& queue, const Dimensions& logits,
                    const TensorView<INT64>& labels) {
  if (logits.size() != 2 && logits.size() != 3)
    refuse(function, queue, "logits must be [N, V] or [B, T, V], not " + to_string(logits));
  require_shape(function, queue, "labels", labels.shape(),
                std::span{logits.begin(), logits.size() - 1});
  if (!queue.device.shares_memory_with(labels.device()))
    refuse(function, queue,
           "labels are on the device " + labels.device().name() + ", but the launch is on " +
               queue.device.name());
}

void count_labels(const Queue& queue, const TensorView<INT64>& labels, const LabelRules& rules,
                  const Counters& totals) {
  static const auto counter = kernel("count_labels", count);
  counter(queue, with_rank(labels, 2), totals.view(), rules.shift, rules.ignore_index,
          rules.vocabulary);
}

}  // namespace pto::detail
