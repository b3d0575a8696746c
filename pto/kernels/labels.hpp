// The first launch of every kernel that takes labels: it counts and checks them on the device.
#pragma once

#include <cstdint>
#include <string_view>

#include <pto/host/launch.hpp>

namespace pto::detail {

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

}  // namespace pto::detail
