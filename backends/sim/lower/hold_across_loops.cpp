// A sweep computes a tile where it is used, even if that is on every trip of a loop. A store to
// scratch memory pins it down, and costs nothing once `keep_on_chip` has run.
#include "backends/sim/lower/lower.hpp"
#include "jit/ir/addressing.hpp"
#include "jit/ir/rewriter.hpp"
#include "jit/passes/schedule.hpp"

namespace pto::jit::sim {
namespace {

class LoopInputHolder final : public Rewriter {
 public:
  LoopInputHolder(const Program& lowered, std::int64_t most)
      : Rewriter(lowered, Folding::Off), is_held_(lowered) {
    for (const Value loop : find_all(lowered.body, Op::For))
      walk(loop->regions[0], [&](Value user) {
        for (const Value tile : user->operands)
          is_held_[tile] |= tile->depth <= loop->depth &&
                            (tile->op == Op::Load || is_elementwise(tile->op)) &&
                            !is_positional(tile) &&
                            (tile->shape().rows.is_named() || tile->shape().cols.is_named()) &&
                            element_capacity(lowered, tile->shape()) < most;
      });
  }

 private:
  Value rewrite(Value node) override {
    const Value tile = copy(node);
    if (!is_held_[node]) return tile;
    return add_access(out, Op::Load, spill(out, tile), out.integer(0, tile->dtype()));
  }

  NodeMap<bool> is_held_;
};

}  // namespace

Program hold_across_loops(const Program& lowered, std::int64_t most) {
  return LoopInputHolder{lowered, most}.run();
}

}  // namespace pto::jit::sim
