// A loaded tile that is transposed only to be multiplied is loaded transposed instead, so that a
// matrix unit can take it straight from its tensor. So is a single row or column, and one of those
// is stored as it is, too.
#include "jit/ir/rewriter.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit {
namespace {

class TransposeFolder final : public Rewriter {
 public:
  explicit TransposeFolder(const Program& traced)
      : Rewriter(traced, Folding::Off),
        other_uses_(count_uses(traced)),
        unstored_uses_(other_uses_) {
    for (const Value store : find_all(traced.body, Op::StoreTile))
      if (stores_transposed_line(store)) --unstored_uses_[store->operands.back()];
    for (const Value product : find_all(traced.body, Op::MatMul))
      for (const Value factor : std::span{product->operands}.first(2)) --other_uses_[factor];
  }

 private:
  static bool is_line(Value node) {
    return node->shape().rows.is_one() || node->shape().cols.is_one();
  }

  static bool stores_transposed_line(Value node) {
    return node->op == Op::StoreTile && is_line(node) &&
           node->operands.back()->op == Op::Transpose && node->attributes.indexed_axes == 0;
  }

  Value rewrite(Value node) override {
    if (node->op == Op::Transpose && unstored_uses_[node] == 0) return mapped(node->operands[0]);
    if (stores_transposed_line(node)) {
      const Value tile = node->operands.back()->operands[0];
      Node store = transposed_access(node, tile->type);
      store.operands.back() = mapped(tile);
      return out.add(std::move(store));
    }
    if (node->op != Op::Transpose || (other_uses_[node] > 0 && !is_line(node))) return copy(node);
    const Value tile = node->operands[0];
    if (tile->op != Op::LoadTile || tile->attributes.indexed_axes != 0 ||
        source.tensors[tile->index()].written)
      return copy(node);
    return out.add(transposed_access(tile, node->type));
  }

  [[nodiscard]] Node transposed_access(Value old, const Type& type) const {
    Node access = remapped(old);
    const int rank = source.rank_of(old);
    access.type = type;
    std::swap(access.operands[rank], access.operands[rank + 1]);
    std::swap(access.attributes.tensor_axes.rows, access.attributes.tensor_axes.cols);
    return access;
  }

  NodeMap<int> other_uses_;
  NodeMap<int> unstored_uses_;
};

}  // namespace

Program fold_transposes(const Program& program) { return TransposeFolder{program}.run(); }

}  // namespace pto::jit
