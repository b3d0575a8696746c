// Dividing many exponentials by one number becomes multiplying by its reciprocal. An exponential is
// allowed a few roundings' error, so one more hardly shows. Nor does it in a loop's sum of their
// products, in the argument of tanh or erf, which magnify no error, or in a row difference on its
// way to an exponential, which has been rounded already. Any other quotient stays as written.
#include <set>

#include "jit/ir/rewriter.hpp"
#include "jit/passes/decisive.hpp"
#include "jit/passes/divisor_scale.hpp"
#include "jit/passes/exponentials.hpp"
#include "jit/passes/passes.hpp"
#include "jit/passes/proportion.hpp"

namespace pto::jit {
namespace {

constexpr DivisorRange kNormalInFp32 = {.limit = 126, .up = 24, .down = 2};
constexpr DivisorRange kNormalInFp64 = {.limit = 1022, .up = 53, .down = 2};

class ReciprocalUser final : public Rewriter {
 public:
  explicit ReciprocalUser(const Program& program)
      : Rewriter(program), is_decisive_(find_decisive(program)), other_uses_(count_uses(program)) {
    for (const Op op : {Op::Tanh, Op::Erf, Op::ExpDiff})
      for (const Value node : find_all(program.body, op)) --other_uses_[node->operands[0]];
    for (const Value loop : find_all(program.body, Op::For))
      for (const Value result : loop->results)
        if (multiplies_exponentials(loop->regions[0].yields[result->index()])) sums_.insert(result);
  }

 private:
  [[nodiscard]] bool has_exponential_factor(Value dividend) const {
    const auto key = [&](Value node) {
      const bool is_exponential =
          node->op == Op::Exp || node->op == Op::ExpDiff || node->op == Op::Exp2;
      return is_exponential || sums_.contains(node) ? node : nullptr;
    };
    return Proportion::find(dividend, key).has_value();
  }

  [[nodiscard]] bool multiplies_exponentials(Value product) const {
    if (product->op != Op::MatMul) return false;
    Value left = product->operands[0];
    while (left->op == Op::Panel || left->op == Op::Cast) left = left->operands[0];
    return has_exponential_factor(left);
  }

  Value rewrite(Value node) override {
    if (node->op != Op::Div || node->operands[1]->shape() == node->shape() || is_decisive_[node] ||
        (other_uses_[node] > 0 && !has_exponential_factor(node->operands[0])))
      return copy(node);
    Value dividend = mapped(node->operands[0]);
    Value divisor = mapped(node->operands[1]);
    const auto normaliser = match_normaliser(node->operands[1]);
    if (!normaliser || !normaliser->is_exact || !normaliser->may_be_negative.empty()) {
      const Value scale = scale_into_range(
          out, divisor, divisor->dtype() == DType::FP64 ? kNormalInFp64 : kNormalInFp32);
      dividend = out.apply(Op::Mul, {dividend, scale});
      divisor = out.apply(Op::Mul, {divisor, scale});
    }
    return out.apply(Op::Mul,
                     {dividend, out.apply(Op::Div, {out.real(node->dtype(), 1), divisor})});
  }

  NodeMap<bool> is_decisive_;
  NodeMap<int> other_uses_;  ///< Than as the argument of tanh, erf or ExpDiff.
  std::set<Value> sums_;     ///< Results of loops that add up products of exponentials.
};

}  // namespace

Program use_reciprocals(const Program& program) { return ReciprocalUser{program}.run(); }

}  // namespace pto::jit
