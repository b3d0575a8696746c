// Counting and checking labels on the device, before a kernel that takes them writes anything.
#pragma once

#include <cstdint>
#include <string_view>

#include <pto/pto.hpp>

namespace pto::detail {

using Labels = In<INT64, Dim<"B">{}, Dim<"T">{}>;
using Totals = In<INT64, Counters::kCount>;

/// The words of a `Counters` that `count_labels` adds to.
inline constexpr int kCounted = 0;
/// If not zero the launch has failed, but on a GPU later launches run before the host can hear of
/// it. They must then write nothing.
inline constexpr int kOutOfRange = 1;

struct LabelRules {
  std::int64_t ignore_index;
  bool shift;
  std::int64_t vocabulary;
};

/// Refuses all but logits [N, V] with labels [N] and [B, T, V] with [B, T], on the queue's device.
void require_labels(std::string_view function, const Queue& queue, const Dimensions& logits,
                    const TensorView<INT64>& labels);

void count_labels(const Queue& queue, const TensorView<INT64>& labels, const LabelRules& rules,
                  const Counters& totals);

/// The same inside a kernel, for labels so few that a launch of their own would cost more than
/// counting them in each grid iteration.
Index count_labels(const Labels& labels, const Index& shift, const Index& ignore_index,
                   const Index& vocabulary);

}  // namespace pto::detail
