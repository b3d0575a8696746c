// A loaded tile that is transposed only to be multiplied is loaded transposed instead, so that a
// matrix unit can take it straight from its tensor. So is a column, which is better off as a row.
#include "jit/ir/rewriter.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit {
namespace {

class TransposeFolder final : public Rewriter {
 public:
  explicit TransposeFolder(const Program& traced)
      : Rewriter(traced, Folding::Off), other_uses_(count_uses(traced)) {
    for (const Value product : find_all(traced.body, Op::MatMul))
      for (const Value factor : std::span{product->operands}.first(2)) --other_uses_[factor];
  }

 private:
  Value rewrite(Value node) override {
    if (node->op != Op::Transpose || (other_uses_[node] > 0 && !node->shape().rows.is_one()))
      return copy(node);
    const Value tile = node->operands[0];
    if (tile->op != Op::LoadTile || tile->attributes.indexed_axes != 0 ||
        source.tensors[tile->index()].written)
      return copy(node);
    Node load = remapped(tile);
    const int rank = source.signature->parameters[tile->index()].rank();
    load.type = node->type;
    std::swap(load.operands[rank], load.operands[rank + 1]);
    std::swap(load.attributes.tensor_axes.rows, load.attributes.tensor_axes.cols);
    return out.add(std::move(load));
  }

  NodeMap<int> other_uses_;
};

}  // namespace

Program fold_transposes(const Program& program) { return TransposeFolder{program}.run(); }

}  // namespace pto::jit
