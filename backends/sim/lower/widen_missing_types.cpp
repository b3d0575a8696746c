// Moves tile arithmetic on the narrow types that the vector unit lacks to FP32 or INT32, rounding
// or wrapping after each operation. The shared `widen` would also take the types that it has.
#include "backends/sim/lower/lower.hpp"
#include "jit/ir/rewriter.hpp"
#include "jit/passes/widen.hpp"

namespace pto::jit::sim {
namespace {

class Widener final : public Rewriter {
 public:
  Widener(const Program& program, const Machine& machine) : Rewriter(program), machine_(machine) {}

 private:
  Value rewrite(Value node) override {
    if (node->op == Op::Reduce) return reduce_widened(out, remapped(node), widened(node->dtype()));
    const bool is_logic =
        node->op == Op::Not || node->op == Op::And || node->op == Op::Or || node->op == Op::Xor;
    if (info(node->op).arity == 0 || is_logic || node->is_scalar()) return copy(node);
    std::vector<Value> operands = mapped(node->operands);
    for (Value& operand : operands) operand = out.cast(operand, widened(operand->dtype()));
    return out.cast(out.apply(node->op, operands), node->dtype());
  }

  [[nodiscard]] DType widened(DType dtype) const {
    if (bytes_of(dtype) >= 4 || machine_.has_vector_type(dtype)) return dtype;
    return is_float(dtype) ? DType::FP32 : DType::INT32;
  }

  const Machine& machine_;
};

}  // namespace

Program widen_missing_types(const Program& program, const Machine& machine) {
  return Widener{program, machine}.run();
}

}  // namespace pto::jit::sim
