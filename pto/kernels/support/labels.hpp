// Counting and checking labels on the device, before a kernel that takes them writes anything.
#pragma once

#include <cstdint>
#include <string_view>

#include <pto/pto.hpp>

namespace pto::detail {

using Labels = In<INT64, Dim<"B">{}, Dim<"T">{}>;
/// How many labels count, and how many are out of range.
inline constexpr int kTotals = 2;
using Totals = In<INT64, kTotals>;

struct LabelRules {
  std::int64_t ignore_index;
  bool shift;
};

/// Refuses all but logits [N, V] with labels [N] and [B, T, V] with [B, T], on the queue's device.
void require_labels(std::string_view function, const Queue& queue, const Dimensions& logits,
                    const TensorView<INT64>& labels);

/// Counts and checks the labels with a launch of its own, unless they are so few that each grid
/// iteration of the kernels that follow does it sooner.
class LabelCount {
 public:
  LabelCount(const Queue& queue, const Dimensions& logits, const TensorView<INT64>& labels,
             const LabelRules& rules);

  [[nodiscard]] bool is_left_to_kernels() const { return totals_.data() == nullptr; }
  /// The argument for a kernel's `Totals`.
  [[nodiscard]] const TensorView<INT64>& totals() const { return totals_; }

 private:
  TensorView<INT64> totals_;
};

/// A kernel's side of a `LabelCount`.
struct LabelTotals {
  Index counted = 0;
  /// If not, a launch has failed, but on a GPU later launches run before the host can hear of it.
  /// They must then write nothing.
  Scalar<Bool> are_valid = true;

  /// Only one launch of a call reports a bad label, lest the error be raised twice.
  enum class Turn { First, Later };

  /// Reads `totals`, or if `counts_itself` the labels.
  LabelTotals(bool counts_itself, const Totals& totals, const Labels& labels, const Index& shift,
              const Index& ignore_index, const Index& vocabulary, Turn turn = Turn::First);
};

}  // namespace pto::detail
