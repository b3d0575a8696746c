// Forgets where the author put tiles, for targets that have no such buffers.
#include "jit/ir/rewriter.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit {
namespace {

class PlacementDropper final : public Rewriter {
 public:
  explicit PlacementDropper(const Program& traced) : Rewriter(traced, Folding::Off) {}

 private:
  Value rewrite(Value node) override {
    if (is_placement(node->op)) return mapped(node->operands[0]);
    if (node->op != Op::Reduce) return copy(node);
    return out.reduce(node->attributes.combiner, node->attributes.axis, mapped(node->operands[0]));
  }
};

}  // namespace

Program drop_placement(const Program& program) { return PlacementDropper{program}.run(); }

}  // namespace pto::jit
