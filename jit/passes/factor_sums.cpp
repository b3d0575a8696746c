// sum(f / s) becomes sum(f) / s, so that the sum need not wait for s. Only a normaliser moves: it
// is bounded, whereas moving an arbitrary row constant would undo a user's scaling against
// overflow.
#include "jit/ir/rewriter.hpp"
#include "jit/passes/exponentials.hpp"
#include "jit/passes/passes.hpp"
#include "jit/passes/proportion.hpp"

namespace pto::jit {
namespace {

class SumFactorer final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  static Value normaliser_under(Value node) {
    return node->op == Op::Div && match_normaliser(node->operands[1]) ? node->operands[1] : nullptr;
  }

  Value rewrite(Value node) override {
    const auto sum = match_row_sum(node);
    const auto shares = sum ? Proportion::find(sum->terms, normaliser_under) : std::nullopt;
    if (!shares) return copy(node);

    Value terms = shares->rebuilt(
        out, [&](Value share) { return mapped(share->operands[0]); },
        [&](Value old) { return mapped(old); });
    if (sum->mask != nullptr) {
      const Value mask = mapped(sum->mask);
      if (mask->op == Op::Mask) terms = out.mask(window_of(mask), payload_of(mask), terms);
    }
    const Value total = out.reduce(Op::Add, Axis::Cols, terms);
    const Value quotient = out.apply(Op::Div, {total, mapped(shares->key())});
    const Value zero = out.real(node->dtype(), 0);
    const Value result = out.select(has_terms(out, terms), quotient, zero);

    // Terms that a `where` leaves out are zero, even if the divisor is zero or NaN.
    Value is_unbounded = out.integer(0, DType::Bool);
    if (!std::ranges::all_of(shares->weights(), is_float, &Node::dtype))
      is_unbounded =
          in_any_row(out, out.apply(Op::Not, {out.apply(Op::Lt, {zero, mapped(shares->key())})}));
    for (const Normaliser bounds = match_normaliser(shares->key()).value();
         const Value scale : bounds.may_be_negative)
      is_unbounded = out.apply(Op::Or, {is_unbounded, out.apply(Op::Lt, {mapped(scale), zero})});
    return is_constant(is_unbounded, 0) ? result : as_written_if(is_unbounded, node, result);
  }
};

}  // namespace

Program factor_sums(const Program& program) { return SumFactorer{program}.run(); }

}  // namespace pto::jit
