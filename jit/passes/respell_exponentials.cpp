// Gives exponentials the one spelling that the later passes know, exp(x - max). The exponential of
// a log-softmax becomes the softmax: exp(d - log(s)) is exp(d) / s, where s is the sum of those
// very exponentials. That saves one for each element, and it need not wait for s.
#include <algorithm>

#include "jit/ir/rewriter.hpp"
#include "jit/passes/decisive.hpp"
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

class ExponentialSpeller final : public Rewriter {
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
        if (!is_decisive_[node] && count == -1 &&
            value->op == (node->op == Op::Exp ? Op::Log : Op::Log2))
          if (const Value exponential = exponential_left(node, summands, value))
            return out.apply(Op::Div, {mapped(exponential), mapped(value->operands[0])});
    }
    const Value difference = as_difference(node->operands[0]);
    return difference != nullptr ? out.apply(node->op, {difference}) : copy(node);
  }

  /// Of `x + -m`, `min - x` or `-(x - min)`, with the same bits; else null.
  Value as_difference(Value exponent) {
    const bool is_negated = exponent->op == Op::Neg;
    const Value sum = is_negated ? exponent->operands[0] : exponent;
    if (sum->op != Op::Add && sum->op != Op::Sub) return nullptr;
    const int side = sum->operands[0]->shape() == sum->shape() ? 0 : 1;
    const Value row = mapped(sum->operands[side]);
    const Value level = mapped(sum->operands[1 - side]);
    if (level->shape() == sum->shape()) return nullptr;
    if (sum->op == Op::Add)
      return !is_negated && level->op == Op::Neg ? out.apply(Op::Sub, {row, level->operands[0]})
                                                 : nullptr;
    if (is_negated == (side == 1) || level->op != Op::Reduce ||
        level->attributes.combiner != Op::Min)
      return nullptr;

    const auto negative = [&](Value value) { return out.apply(Op::Neg, {value}); };
    const Value input = level->operands[0];
    const Value flipped =
        input->op == Op::Mask
            ? out.mask(window_of(input), negative(payload_of(input)), negative(masked_by(input)))
            : negative(input);
    return out.apply(Op::Sub,
                     {negative(row), out.reduce(Op::Max, level->attributes.axis, flipped)});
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

  NodeMap<bool> is_decisive_ = find_decisive(source);
};

}  // namespace

Program respell_exponentials(const Program& program) { return ExponentialSpeller{program}.run(); }

}  // namespace pto::jit
