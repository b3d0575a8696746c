#include "jit/stages/compose_stage.hpp"

#include "jit/ir/build_ssa.hpp"
#include "jit/ir/rewriter.hpp"

namespace pto::jit {
namespace {

class GridReplacer final : public Rewriter {
 public:
  GridReplacer(const Program& earlier, Declarations declarations, const std::function<void()>& body)
      : Rewriter(earlier, std::move(declarations), Folding::Off), body_(body) {}

 private:
  Value rewrite(Value node) override {
    if (node->op == Op::Grid) body_();
    is_past_grid_ |= node->op == Op::Grid;
    return is_past_grid_ || node->op == Op::PrintTile ? nullptr : copy(node);
  }

  const std::function<void()>& body_;
  compose::Composing composing_{out};
  bool is_past_grid_ = false;
};

}  // namespace

Program stage_after(const Program& earlier, Declarations declarations,
                    const std::function<void()>& body) {
  return build_ssa(GridReplacer{earlier, std::move(declarations), body}.run());
}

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
