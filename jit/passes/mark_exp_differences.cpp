// The exponential of a row difference d may err by 2|d| ulp more than others, which is the order
// of the rounding already in d. That lets a GPU use its one-instruction exponential.
#include <algorithm>

#include "jit/ir/rewriter.hpp"
#include "jit/passes/exponentials.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit {
namespace {

bool is_never_positive(const ScaledDifference& difference) {
  const Value maximum = difference.subtrahend;
  const auto keeps_sign = [](Value scaling) {
    const Value scale = scale_of(scaling);
    return scale->op == Op::Constant && scale->attributes.constant.real() > 0;
  };
  return maximum->op == Op::Reduce && maximum->attributes.combiner == Op::Max &&
         maximum->operands[0] == difference.minuend &&
         std::ranges::all_of(difference.scalings, keeps_sign);
}

class DifferenceMarker final : public Rewriter {
 public:
  explicit DifferenceMarker(const Program& program) : Rewriter(program), is_uniform_(program) {}

 private:
  Value rewrite(Value node) override {
    is_uniform_[node] =
        is_pure(node->op) && node->is_scalar() &&
        std::ranges::all_of(node->operands, [&](Value operand) { return is_uniform_[operand]; });
    const auto difference = match_exponential(node);
    // Subtracting a constant or a kernel argument does not make a row difference.
    if (node->op != Op::Exp || !difference || is_uniform_[difference->subtrahend])
      return copy(node);
    return out.add({Op::ExpDiff,
                    node->type,
                    mapped(node->operands),
                    {.decays = is_never_positive(*difference)}});
  }

  NodeMap<bool> is_uniform_;
};

}  // namespace

Program mark_exp_differences(const Program& program) { return DifferenceMarker{program}.run(); }

}  // namespace pto::jit
