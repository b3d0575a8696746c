// The tiles of attention's kernels, from what each holds and what the device has room for.
#pragma once

#include <cstdint>

#include <pto/host/device.hpp>

namespace pto::detail::flash {

/// A kernel stays on some queries or keys, which are the rows of its scores, and steps over the
/// others. These count its tiles.
struct Holdings {
  int staying;   ///< Factors with a row for each row of the scores.
  int stepping;  ///< Factors with a row for each column.
  int sums;
  int scores;

  /// Its forward derivative has a tangent beside each of them, but in place of each sum.
  [[nodiscard]] Holdings with_tangents() const {
    return {2 * staying, 2 * stepping, sums, 2 * scores};
  }
};

struct Tiling {
  std::int64_t rows, cols, head;
};

/// Whether one kernel has room for two sums as wide as `head`.
bool holds_two_sums(const Device& device, DType dtype, std::int64_t head);

/// For `rows` that each see about `cols`, and heads of size `head`.
Tiling choose_tiling(const Device& device, DType dtype, const Holdings& held, std::int64_t rows,
                     std::int64_t cols, std::int64_t head);

}  // namespace pto::detail::flash
