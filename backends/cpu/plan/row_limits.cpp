#include "backends/cpu/plan/row_limits.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace pto::jit::cpu {

RowLimits find_row_limits(const Program& lowered, const Machine& machine) {
  std::map<int, int> element_bytes;
  // A row of integers alone, such as a batch's labels, has nothing costly to hold.
  std::set<Size> float_rows;
  walk(lowered.body, [&](Value node) {
    if (is_float(node->dtype()) && !node->shape().cols.is_one())
      float_rows.insert(node->shape().cols);
  });
  for (const Value load : find_all(lowered.body, Op::Load))
    if (float_rows.contains(load->shape().cols))
      element_bytes[load->index()] = bytes_of(load->dtype());
  int column_bytes = 0;
  int widest = 0;
  for (const auto& [tensor, bytes] : element_bytes) {
    column_bytes += bytes;
    widest = std::max(widest, bytes);
  }
  // Narrow vectors compute so slowly that the shared cache keeps up with them.
  const std::int64_t cached =
      machine.vector_bytes < 64 ? 1 << 16 : machine.cache_bytes / (column_bytes <= 4 ? 16 : 64);
  // 16-bit rows arrive faster than two exponentials of each element can be computed.
  return {cached,
          widest == 1 || widest == 2 ? std::max<std::int64_t>(cached, kLongestHeld) : cached};
}

}  // namespace pto::jit::cpu
