// Moves arithmetic on narrow types to FP32 and INT32, rounding or wrapping after each operation.
// Back ends then only load, store, select and cast narrow values, and cast narrow floats only to
// and from FP32.
#include "jit/passes/widen.hpp"

#include "jit/ir/rewriter.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit {
namespace {

/// A column sum adds one row at a time, and FP32 loses too much past this many.
constexpr std::int64_t kLongestFloatColumn = 4096;

bool is_exact_in_fp32(Value value) {
  constexpr std::int64_t kLargest = 1 << 24;
  return !is_float(value->dtype()) &&
         (bytes_of(value->dtype()) == 1 ||
          (value->facts.low >= -kLargest && value->facts.high <= kLargest));
}

class Widener final : public Rewriter {
 public:
  Widener(const Program& program, const std::function<bool(Value)>& is_native)
      : Rewriter(program), is_native_(is_native) {}

 private:
  Value rewrite(Value node) override {
    if (is_native_(node)) return copy(node);
    if (node->op == Op::Cast) return rewrite_cast(mapped(node->operands[0]), node->dtype());
    if (node->op == Op::Reduce) return rewrite_reduce(node);
    const bool is_logic =
        node->op == Op::Not || node->op == Op::And || node->op == Op::Or || node->op == Op::Xor;
    if (info(node->op).arity == 0 || is_logic) return copy(node);

    std::vector<Value> operands = mapped(node->operands);
    for (Value& operand : operands) operand = out.cast(operand, widened(operand->dtype()));
    return out.cast(out.apply(node->op, operands), node->dtype());
  }

  Value rewrite_reduce(Value node) {
    const Value tile = mapped(node->operands[0]);
    const Attributes& how = node->attributes;
    const bool long_column = how.combiner == Op::Add && how.axis == Axis::Rows &&
                             node->dtype() == DType::FP32 &&
                             source.capacity(tile->shape().rows) > kLongestFloatColumn;
    const DType dtype = long_column ? DType::FP64 : widened(node->dtype());
    Node wide = remapped(node);
    wide.type.dtype = dtype;
    wide.operands[0] = out.cast(tile, dtype);
    Value result = out.add(std::move(wide));
    // Reducing nothing gives the wide type's identity, which would wrap.
    if (!is_float(dtype) && dtype != node->dtype())
      result = out.apply(how.combiner,
                         {result, out.constant(dtype, identity_of(how.combiner, node->dtype()))});
    return out.cast(result, node->dtype());
  }

  Value rewrite_cast(Value value, DType to) {
    const DType from = value->dtype();
    if (is_narrow_float(from) || (is_narrow_float(to) && is_exact_in_fp32(value)))
      return out.cast(out.cast(value, DType::FP32), to);
    if (!is_narrow_float(to) || from == DType::FP32) return out.cast(value, to);
    if (from == DType::INT64) value = shortened(value);
    return out.cast(rounded_to_odd(out.cast(value, DType::FP64)), to);
  }

  /// Folds the bits that FP64 cannot hold into one sticky bit.
  Value shortened(Value value) {
    const Value low = out.apply(Op::And, {value, out.integer(0x7ff)});
    const Value sticky =
        out.apply(Op::And, {out.apply(Op::Add, {low, out.integer(0x7ff)}), out.integer(0x800)});
    const Value odd = out.apply(Op::Or, {out.apply(Op::Sub, {value, low}), sticky});
    const Value magnitude = out.apply(Op::Abs, {out.cast(value, DType::FP64)});
    return out.select(out.apply(Op::Lt, {magnitude, out.real(DType::FP64, 0x1p53)}), value, odd);
  }

  /// An FP32 whose last bit records inexactness, so that rounding it to fewer bits rounds once.
  Value rounded_to_odd(Value exact) {
    const Value nearest = out.cast(exact, DType::FP32);
    const Value kept = out.apply(Op::Abs, {out.cast(nearest, DType::FP64)});
    const Value wanted = out.apply(Op::Abs, {exact});
    const Value overshot = out.apply(Op::Gt, {kept, wanted});
    const Value inexact = out.apply(Op::Or, {overshot, out.apply(Op::Lt, {kept, wanted})});
    const Value toward_zero = out.apply(
        Op::Sub, {out.cast(nearest, DType::INT32, Op::Bitcast), out.cast(overshot, DType::INT32)});
    return out.cast(out.apply(Op::Or, {toward_zero, out.cast(inexact, DType::INT32)}), DType::FP32,
                    Op::Bitcast);
  }

  const std::function<bool(Value)>& is_native_;
};

}  // namespace

Program widen_except(const Program& program, const std::function<bool(Value)>& is_native) {
  return Widener{program, is_native}.run();
}

Program widen(const Program& program) {
  return widen_except(program, [](Value) { return false; });
}

}  // namespace pto::jit
