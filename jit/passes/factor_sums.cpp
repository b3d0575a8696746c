// sum(f / s) becomes sum(f) / s, so that the sum need not wait for s. Only a normaliser moves: it
// is bounded, whereas moving an arbitrary row constant would undo a user's scaling against
// overflow.
#include "jit/ir/rewriter.hpp"
#include "jit/passes/exponentials.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit {
namespace {

class SumFactorer final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  struct Factored {
    Value rest;
    Value divisor;
    Normaliser bounds;
  };

  Value rewrite(Value node) override {
    const auto sum = match_row_sum(node);
    const auto factored = sum ? without_divisor(sum->terms, kDeepestFactor) : std::nullopt;
    if (!factored) return copy(node);

    Value terms = out.broadcast(factored->rest, sum->terms->shape());
    if (sum->mask != nullptr) {
      const Value mask = mapped(sum->mask);
      if (mask->op == Op::Mask) terms = out.mask(window_of(mask), payload_of(mask), terms);
    }
    const Value quotient =
        out.apply(Op::Div, {out.reduce(Op::Add, Axis::Cols, terms), factored->divisor});
    const Value zero = out.real(node->dtype(), 0);
    const Value result = out.select(has_terms(out, terms), quotient, zero);

    Value is_unbounded = out.integer(0, DType::Bool);
    for (const Value scale : factored->bounds.may_be_negative)
      is_unbounded = out.apply(Op::Or, {is_unbounded, out.apply(Op::Lt, {mapped(scale), zero})});
    return is_constant(is_unbounded, 0) ? result : as_written_if(is_unbounded, node, result);
  }

  std::optional<Factored> without_divisor(Value product, int depth) {
    if (const auto normaliser =
            product->op == Op::Div ? match_normaliser(product->operands[1]) : std::nullopt)
      return Factored{mapped(product->operands[0]), mapped(product->operands[1]), *normaliser};
    for (int position = 0; position < factor_count(product) && depth > 0; ++position) {
      if (const auto inner = without_divisor(product->operands[position], depth - 1)) {
        std::vector<Value> operands = mapped(product->operands);
        operands[position] = inner->rest;
        return Factored{out.apply(product->op, operands), inner->divisor, inner->bounds};
      }
    }
    return std::nullopt;
  }
};

}  // namespace

Program factor_sums(const Program& program) { return SumFactorer{program}.run(); }

}  // namespace pto::jit
