// Dividing many exponentials by one number becomes multiplying by its reciprocal. An exponential is
// allowed a few roundings' error, so one more hardly shows. Any other quotient stays as written.
#include <cmath>

#include "jit/ir/contributors.hpp"
#include "jit/ir/rewriter.hpp"
#include "jit/passes/exponentials.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit {
namespace {

/// Whether the last bit of a float operand can change the result altogether.
bool is_discontinuous(Value node) {
  if (!is_elementwise(node->op) || !is_float(node->operands.back()->dtype())) return false;
  return !is_float(node->dtype()) || node->op == Op::Floor || node->op == Op::Rint ||
         node->op == Op::Rem || node->op == Op::Bitcast;
}

NodeMap<bool> find_decisive(const Program& program) {
  std::vector<Value> steps;
  walk(program.body, [&](Value node) {
    if (is_discontinuous(node)) steps.push_back(node);
  });
  return find_contributors(program, std::move(steps));
}

bool has_exponential_factor(Value product, int depth = kDeepestFactor) {
  if (product->op == Op::Exp || product->op == Op::ExpDiff || product->op == Op::Exp2) return true;
  for (int position = 0; position < factor_count(product) && depth > 0; ++position)
    if (has_exponential_factor(product->operands[position], depth - 1)) return true;
  return false;
}

class ReciprocalUser final : public Rewriter {
 public:
  explicit ReciprocalUser(const Program& program)
      : Rewriter(program), is_decisive_(find_decisive(program)) {}

 private:
  Value rewrite(Value node) override {
    if (node->op != Op::Div || node->operands[1]->shape() == node->shape() || is_decisive_[node] ||
        !has_exponential_factor(node->operands[0]))
      return copy(node);
    Value dividend = mapped(node->operands[0]);
    Value divisor = mapped(node->operands[1]);
    const auto normaliser = match_normaliser(node->operands[1]);
    if (!normaliser || !normaliser->may_be_negative.empty()) {
      const Value scale = scale_into_range(divisor);
      dividend = out.apply(Op::Mul, {dividend, scale});
      divisor = out.apply(Op::Mul, {divisor, scale});
    }
    return out.apply(Op::Mul,
                     {dividend, out.apply(Op::Div, {out.real(node->dtype(), 1), divisor})});
  }

  /// A power of two, usually 1, that keeps the reciprocal from overflowing or being subnormal.
  /// Where it over- or underflows the dividend, the quotient would have too.
  Value scale_into_range(Value divisor) {
    const DType dtype = divisor->dtype();
    const int largest_exponent = dtype == DType::FP64 ? 1022 : 126;
    const auto power = [&](int exponent) { return out.real(dtype, std::ldexp(1.0, exponent)); };
    const Value magnitude = out.apply(Op::Abs, {divisor});
    const Value is_huge = out.apply(Op::Gt, {magnitude, power(largest_exponent)});
    const Value is_tiny = out.apply(Op::Lt, {magnitude, power(-largest_exponent)});
    return out.select(is_tiny, power(dtype == DType::FP64 ? 53 : 24),
                      out.select(is_huge, power(-2), power(0)));
  }

  NodeMap<bool> is_decisive_;
};

}  // namespace

Program use_reciprocals(const Program& program) { return ReciprocalUser{program}.run(); }

}  // namespace pto::jit
