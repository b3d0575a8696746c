// Fuses a product into the sum that is its only use. Back ends never contract by themselves, so a
// value has the same bits wherever it is used or recomputed.
#include "jit/ir/rewriter.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit {
namespace {

class Contractor final : public Rewriter {
 public:
  explicit Contractor(const Program& program) : Rewriter(program), uses_(count_uses(program)) {}

 private:
  Value rewrite(Value node) override {
    if ((node->op != Op::Add && node->op != Op::Sub) || !is_float(node->dtype())) return copy(node);
    // In x * k - max the maximum was taken of rounded products, perhaps in another loop. The
    // difference must stay exactly zero there, or its exponential can overflow.
    if (node->op == Op::Sub && node->operands[1]->shape() != node->shape() &&
        node->operands[1]->op != Op::Constant)
      return copy(node);

    for (const int position : {0, 1}) {
      const Value product = node->operands[position];
      if (product->op != Op::Mul || uses_[product] != 1 || product->shape() != node->shape())
        continue;
      std::vector<Value> operands = mapped(product->operands);
      operands.push_back(mapped(node->operands[1 - position]));
      if (node->op == Op::Sub) {
        Value& negated = operands[position == 0 ? 2 : 1];
        negated = out.apply(Op::Neg, {negated});
      }
      return out.apply(Op::Fma, operands);
    }
    return copy(node);
  }

  NodeMap<int> uses_;
};

}  // namespace

Program contract(const Program& program) { return Contractor{program}.run(); }

}  // namespace pto::jit
