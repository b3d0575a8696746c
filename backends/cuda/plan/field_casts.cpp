#include "backends/cuda/plan/field_casts.hpp"

#include "jit/ir/rewriter.hpp"

namespace pto::jit::cuda {
namespace {

/// FP32 counts in ones from here to twice as much.
constexpr std::int64_t kUnitOctave = 1 << 23;
constexpr std::int64_t kUnitOctaveBits = 0x4b000000;

class FieldConverter final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Value rewrite(Value node) override {
    if (node->op != Op::Cast || node->dtype() != DType::FP32 || node->is_scalar() ||
        node->operands[0]->dtype() != DType::INT32)
      return copy(node);
    Value field = node->operands[0];
    std::int64_t offset = 0;
    if ((field->op == Op::Add || field->op == Op::Sub) && field->operands[1]->op == Op::Constant) {
      offset = field->operands[1]->facts.low * (field->op == Op::Add ? 1 : -1);
      field = field->operands[0];
    }
    if (field->op != Op::And || field->facts.low < 0 || field->facts.high >= kUnitOctave ||
        std::abs(offset) >= kUnitOctave)
      return copy(node);
    const Value bits =
        out.apply(Op::Or, {mapped(field), out.integer(kUnitOctaveBits, DType::INT32)});
    return out.apply(Op::Sub, {out.cast(bits, DType::FP32, Op::Bitcast),
                               out.integer(kUnitOctave - offset, DType::FP32)});
  }
};

}  // namespace

Program convert_fields_by_adding(const Program& lowered) { return FieldConverter{lowered}.run(); }

}  // namespace pto::jit::cuda
