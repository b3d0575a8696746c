#include "backends/cpu/plan/vectors.hpp"

#include <algorithm>
#include <bit>

#include "jit/ir/access.hpp"

namespace pto::jit::cpu {

int register_lanes(const Machine& machine, Value sweep) {
  int widest = 4;
  for (const Value node : sweep->regions[0].nodes)
    widest = std::max(widest, bytes_of(node->dtype()));
  return machine.vector_bytes / widest;
}

bool is_transposed_first(const Machine& machine, Value node) {
  constexpr std::int64_t kShortestColumnBytes = 16;
  const auto& [rows, cols] = node->shape();
  if (node->op != Op::Load || is_indexed(node) || rows.is_named() || cols.is_named() ||
      node->dtype() == DType::Bool)
    return false;
  const int bytes = bytes_of(node->dtype());
  return is_constant(stride_of(node, Axis::Rows), 1) && !is_contiguous(node) &&
         rows.number * bytes >= kShortestColumnBytes && cols.number * bytes >= machine.vector_bytes;
}

std::set<Value> find_shared_by_lanes(Value sweep) {
  constexpr std::size_t kFewestShared = 16;
  const Axis inner = inner_axis(sweep->shape());
  const auto is_position = [&](Value node) {
    return node->op == Op::Iota && node->attributes.axis == inner;
  };
  std::set<Value> shared;
  std::set<Value> uniform;  // The same all along a line.
  const auto is_uniform = [&](Value node) {
    return node->shape()[inner].is_one() || uniform.contains(node);
  };
  for (const Value node : sweep->regions[0].nodes) {
    const std::vector<Value>& operands = node->operands;
    const bool computes = is_elementwise(node->op) || node->op == Op::Broadcast;
    const bool drops_low_bits = node->op == Op::Shr && is_position(operands[0]) &&
                                operands[1]->is_scalar() &&
                                operands[1]->facts.low >= std::countr_zero<unsigned>(kSharingLanes);
    if (computes ? std::ranges::all_of(operands, is_uniform)
                 : node->op == Op::Iota && !is_position(node))
      uniform.insert(node);
    else if (drops_low_bits ||
             (is_elementwise(node->op) && std::ranges::all_of(operands, [&](Value operand) {
                return is_uniform(operand) || shared.contains(operand);
              })))
      shared.insert(node);
  }
  return shared.size() < kFewestShared ? std::set<Value>{} : shared;
}

/// Four independent registers hide the latency of a body. A very long one would compile slowly.
int registers_per_trip(const Machine& machine, const Program& planned, Value sweep) {
  const int lanes = register_lanes(machine, sweep);
  const std::set<Value> shared = find_shared_by_lanes(sweep);
  int work = 0;
  for (const Value node : sweep->regions[0].nodes) {
    if (is_access(node->op) && !is_contiguous(node) && !is_transposed_first(machine, node))
      return 1;
    if (!shared.contains(node)) work += info(node->op).cost == detail::Cost::Costly ? 12 : 1;
  }
  int registers = work <= 128 ? 4 : 1;
  // What is shared should fill a register of 32-bit words.
  if (!shared.empty() && registers > 1)
    registers = kSharingLanes * machine.vector_bytes / 4 / lanes;
  const std::int64_t length = planned.capacity(sweep->shape()[inner_axis(sweep->shape())]);
  while (registers > 1 && std::int64_t{registers} * lanes > length) registers /= 2;
  return registers;
}

}  // namespace pto::jit::cpu
