// Moves tile arithmetic on the narrow types that the vector unit lacks to FP32 or INT32, rounding
// or wrapping after each operation. The shared `widen` would also take the types that it has.
#include "backends/sim/lower/lower.hpp"
#include "jit/ir/rewriter.hpp"

namespace pto::jit::sim {
namespace {

class Widener final : public Rewriter {
 public:
  Widener(const Program& program, const Machine& machine) : Rewriter(program), machine_(machine) {}

 private:
  Value rewrite(Value node) override {
    if (node->op == Op::Reduce) {
      Node wide = remapped(node);
      wide.operands[0] = widened(wide.operands[0]);
      wide.type.dtype = wide.operands[0]->dtype();
      return out.cast(out.add(std::move(wide)), node->dtype());
    }
    const bool is_logic = node->op == Op::Not || node->op == Op::And || node->op == Op::Or;
    if (info(node->op).arity == 0 || is_logic || node->is_scalar()) return copy(node);
    std::vector<Value> operands = mapped(node->operands);
    for (Value& operand : operands) operand = widened(operand);
    return out.cast(out.apply(node->op, operands), node->dtype());
  }

  Value widened(Value value) {
    const DType dtype = value->dtype();
    if (bytes_of(dtype) >= 4 || machine_.has_vector_type(dtype)) return value;
    return out.cast(value, is_float(dtype) ? DType::FP32 : DType::INT32);
  }

  const Machine& machine_;
};

}  // namespace

Program widen_missing_types(const Program& program, const Machine& machine) {
  return Widener{program, machine}.run();
}

}  // namespace pto::jit::sim
