// A row sum of `where(column == label, x, 0)` has one term, which is read or computed on its own.
#include "jit/ir/rewriter.hpp"
#include "jit/passes/decisive.hpp"
#include "jit/passes/exponentials.hpp"
#include "jit/passes/passes.hpp"
#include "jit/passes/pick_column.hpp"

namespace pto::jit {
namespace {

bool counts_columns(Value value) {
  if (value->op == Op::Cast && value->dtype() == DType::INT64)
    return counts_columns(value->operands[0]);
  return value->op == Op::Iota && value->attributes.axis == Axis::Cols;
}

/// The one column of each row outside which `tile` is zero or false; null if none is known.
Value only_column(Value tile, int depth = 4) {
  const auto either = [&](Value a, Value b) {
    const Value first = only_column(a, depth - 1);
    return first != nullptr ? first : only_column(b, depth - 1);
  };
  if (depth == 0) return nullptr;
  const std::vector<Value>& operands = tile->operands;
  switch (tile->op) {
    case Op::Eq:
      for (const int side : {0, 1})
        if (counts_columns(operands[side]) && operands[1 - side]->shape().cols.is_one())
          return operands[1 - side];
      return nullptr;
    case Op::And: return tile->dtype() == DType::Bool ? either(operands[0], operands[1]) : nullptr;
    case Op::Select: return is_zero(operands[2]) ? either(operands[0], operands[1]) : nullptr;
    case Op::Mask:
      return is_zero(payload_of(tile)) ? only_column(masked_by(tile), depth - 1) : nullptr;
    default: return nullptr;
  }
}

class OneHotReader final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Value rewrite(Value node) override {
    const Value label = match_row_sum(node) ? only_column(node->operands[0]) : nullptr;
    if (label == nullptr) return copy(node);
    const Value terms = mapped(node->operands[0]);
    const Value col = out.cast(mapped(label), DType::INT64);
    const Value term = pick_column(out, terms, col, is_decisive_[node]);
    if (term == nullptr) return copy(node);
    const Value zero = out.real(node->dtype(), 0);
    const Value is_inside =
        out.apply(Op::And, {out.apply(Op::Le, {out.integer(0), col}),
                            out.apply(Op::Lt, {col, out.extent(terms->shape().cols)})});
    // As in any sum, -0 becomes 0.
    return out.select(is_inside, out.apply(Op::Add, {term, zero}), zero);
  }

  NodeMap<bool> is_decisive_ = find_decisive(source);
};

}  // namespace

Program read_one_hots(const Program& program) { return OneHotReader{program}.run(); }

}  // namespace pto::jit
