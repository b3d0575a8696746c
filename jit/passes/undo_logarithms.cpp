// The exponential of a log-softmax becomes the softmax: exp(d - log(s)) is exp(d) / s, where s is
// the sum of those very exponentials. That saves one for each element, and it need not wait for s.
#include <algorithm>

#include "jit/ir/rewriter.hpp"
#include "jit/passes/exponentials.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit {
namespace {

/// Each value, and how often it is added.
using Summands = std::map<Value, int>;

void add_summands(Value value, int sign, int depth, Summands& summands) {
  if ((value->op == Op::Add || value->op == Op::Sub) && depth > 0) {
    add_summands(value->operands[0], sign, depth - 1, summands);
    add_summands(value->operands[1], value->op == Op::Sub ? -sign : sign, depth - 1, summands);
  } else {
    summands[value] += sign;
  }
}

class LogarithmUndoer final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Value rewrite(Value node) override {
    if (node->op != Op::Exp && node->op != Op::Exp2) return copy(node);
    // `d - log(s)` has it one level down, and `x - (m + log(s))` two.
    for (const int depth : {1, 2}) {
      Summands summands;
      add_summands(node->operands[0], 1, depth, summands);
      for (const auto& [value, count] : summands)
        if (count == -1 && value->op == (node->op == Op::Exp ? Op::Log : Op::Log2))
          if (const Value exponential = exponential_left(node, summands, value))
            return out.apply(Op::Div, {mapped(exponential), mapped(value->operands[0])});
    }
    return copy(node);
  }

  /// The exponential that `logarithm` is of the sum of, if the other summands are its argument.
  static Value exponential_left(Value node, Summands summands, Value logarithm) {
    const std::optional<Normaliser> normaliser = match_normaliser(logarithm->operands[0]);
    if (!normaliser || normaliser->exponential->op != node->op ||
        normaliser->exponential->type != node->type)
      return nullptr;
    summands.erase(logarithm);
    for (const int depth : {0, 1}) {
      Summands own;
      add_summands(normaliser->exponential->operands[0], 1, depth, own);
      if (own == summands) return normaliser->exponential;
    }
    return nullptr;
  }
};

}  // namespace

Program undo_logarithms(const Program& program) { return LogarithmUndoer{program}.run(); }

}  // namespace pto::jit
