// The exponential of a row difference d may err by 2|d| ulp more than others, which is the order
// of the rounding already in d. That lets a GPU use its one-instruction exponential.
#include <algorithm>

#include "jit/ir/rewriter.hpp"
#include "jit/passes/exponentials.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit {
namespace {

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
    return out.apply(Op::ExpDiff, mapped(node->operands));
  }

  NodeMap<bool> is_uniform_;
};

}  // namespace

Program mark_exp_differences(const Program& program) { return DifferenceMarker{program}.run(); }

}  // namespace pto::jit
