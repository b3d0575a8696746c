#include "backends/cpu/plan/vectors.hpp"

#include <algorithm>

#include "jit/ir/access.hpp"

namespace pto::jit::cpu {

int register_lanes(const Machine& machine, Value sweep) {
  int widest = 4;
  for (const Value node : sweep->regions[0].nodes)
    widest = std::max(widest, bytes_of(node->dtype()));
  return machine.vector_bytes / widest;
}

/// Four independent registers hide the latency of a short body; a long one has enough of its own.
int registers_per_trip(const Program& planned, Value sweep, int lanes) {
  int work = 0;
  for (const Value node : sweep->regions[0].nodes) {
    if (is_access(node->op) && !is_contiguous(node)) return 1;
    work += info(node->op).cost == detail::Cost::Costly ? 12 : 1;
  }
  int registers = work <= 48 ? 4 : 1;
  const std::int64_t length = planned.capacity(sweep->shape()[inner_axis(sweep->shape())]);
  while (registers > 1 && std::int64_t{registers} * lanes > length) registers /= 2;
  return registers;
}

}  // namespace pto::jit::cpu
