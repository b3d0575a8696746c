#include "jit/stages/compose_stage.hpp"

namespace pto::jit {

Program stage_of(Declarations declarations, const std::function<void()>& body) {
  Builder out{std::move(declarations), Folding::Off};
  const compose::Composing composing{out};
  body();
  return build_ssa(out.finish());
}

void store_tile(int tensor, const PerAxis<int>& axes, std::vector<Term> offsets, const Term& cols,
                const Term& tile) {
  const Term stored = tile.as(compose::builder().declarations().tensors[tensor].dtype);
  offsets.insert(offsets.end(), {compose::extent_of(tile.shape().rows), cols, stored});
  add_node(Op::StoreTile, stored.value()->type, offsets, {.index = tensor, .tensor_axes = axes});
}

void add_grid(const std::vector<Term>& bounds,
              const std::function<void(const std::vector<Term>& counters)>& body) {
  Builder& out = compose::builder();
  Node grid{Op::Grid};
  for (const Term& bound : bounds) grid.operands.push_back(bound.value());
  out.open_region();
  std::vector<Term> counters;
  for (auto axis = grid.operands.begin(); axis != grid.operands.end(); axis += kBoundsPerAxis)
    counters.push_back(Term::of(out.add_counter(axis[0], axis[1], axis[2])));
  body(counters);
  grid.regions.push_back(out.close_region());
  out.add(std::move(grid));
}

}  // namespace pto::jit
