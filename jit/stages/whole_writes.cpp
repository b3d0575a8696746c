#include "jit/stages/whole_writes.hpp"

#include <algorithm>
#include <set>

#include "jit/ir/access.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit {
namespace {

/// The grid's own store to a tensor, if nothing else touches that; else null.
Value sole_store(const Program& program, int tensor, Op store) {
  std::vector<Value> accesses;
  walk(program.body, [&](Value node) {
    if ((reads_tensor(node->op) || writes_tensor(node->op)) && node->index() == tensor)
      accesses.push_back(node);
  });
  const bool is_sole = accesses.size() == 1 && accesses[0]->op == store &&
                       std::ranges::any_of(find_all(program.body, Op::Grid), [&](Value grid) {
                         return std::ranges::count(grid->regions[0].nodes, accesses[0]) > 0;
                       });
  return is_sole ? accesses[0] : nullptr;
}

/// Whether the line spans its axis, and the grid's counters span the others, one each.
bool reaches_every_line(const Program& traced, Value store) {
  const Axis inner = inner_axis(store->shape());
  const Parameter& tensor = traced.signature->parameters[store->index()];
  std::set<Value> counters;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const Value offset = store->operands[axis];
    const bool spans =
        axis == store->attributes.tensor_axes[inner]
            ? is_constant(offset, 0) && store->shape()[inner] == tensor.extents[axis] &&
                  store->attributes.steps[axis] == 1
            : offset->op == Op::Counter && is_constant(offset->operands[0], 0) &&
                  equals_extent(offset->operands[1], tensor.extents[axis]) &&
                  is_constant(offset->operands[2], 1) && counters.insert(offset).second;
    if (!spans) return false;
  }
  return counters.size() == find_all(traced.body, Op::Grid)[0]->regions[0].parameters.size();
}

bool may_fail_from_grid_on(const Program& program) {
  bool has_begun = false, may_fail = false;
  walk(program.body, [&](Value node) {
    has_begun |= node->op == Op::Grid;
    may_fail |= has_begun && node->op == Op::Check;
  });
  return may_fail;
}

}  // namespace

std::vector<int> find_written_whole(const Program& traced, std::vector<int> outputs) {
  std::erase_if(outputs, [&](int tensor) {
    const Value store = sole_store(traced, tensor, Op::StoreTile);
    return store == nullptr || !reaches_every_line(traced, store);
  });
  if (outputs.empty() || contains(traced.body, Op::MatMul)) return {};

  // Only now are valid regions known, and the checks that cannot fail gone.
  const Program lowered = lower(traced, {});
  if (may_fail_from_grid_on(lowered)) return {};
  std::erase_if(outputs, [&](int tensor) {
    const Value store = sole_store(lowered, tensor, Op::Store);
    return store == nullptr || !is_whole(store, Axis::Rows) || !is_whole(store, Axis::Cols);
  });
  return outputs;
}

}  // namespace pto::jit
