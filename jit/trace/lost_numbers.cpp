#include "jit/trace/lost_numbers.hpp"

#include <charconv>

namespace pto::jit {
namespace {

/// Whether rounding an operand gives what rounding the result would, because it is only chosen.
bool only_chooses(Op op) {
  return op == Op::Select || op == Op::Max || op == Op::Min || op == Op::FillPad ||
         op == Op::LoadTile || op == Op::Read || op == Op::For;
}

Number rounded_literal(const Literal& literal, DType dtype) {
  return literal.integral ? convert(Number::from_integer(literal.integer), DType::INT64, dtype)
                          : convert(Number::from_real(literal.real), DType::FP64, dtype);
}

/// Whether no element could bring it back into range, since even half of it is outside.
bool is_far_outside(Value lost) {
  const std::string& text = lost->attributes.text;
  double written = 0;
  std::from_chars(text.data(), text.data() + text.size(), written);
  return !from_literal(written / 2, lost->dtype());
}

bool is_harmless(Value lost, Op use) {
  if (only_chooses(use)) return true;
  const bool adds = use == Op::Add || use == Op::Sub;
  if (lost->attributes.constant.real() == 0) return adds || writes_tensor(use);
  return info(use).yields == detail::Yields::Boolean || (adds && is_far_outside(lost));
}

}  // namespace

Value float_constant(Builder& builder, const Literal& literal, DType dtype) {
  const Number number = rounded_literal(literal, dtype);
  const bool is_lost =
      overflowed(literal.real, number) || (number.real() == 0 && literal.real != 0);
  return builder.add(
      {Op::Constant, {dtype}, {}, {.constant = number, .text = is_lost ? to_string(literal) : ""}});
}

void refuse_lost_numbers(const Program& traced) {
  NodeMap<Value> lost{traced};
  walk(traced.body, [&](Value node) {
    if (node->op == Op::Constant && !node->attributes.text.empty()) lost[node] = node;
    if (node->op == Op::Broadcast || node->op == Op::Neg || node->op == Op::SetValid ||
        is_placement(node->op)) {
      lost[node] = lost[node->operands[0]];
      return;
    }
    for (const Value operand : node->operands)
      if (const Value number = lost[operand]; number != nullptr && !is_harmless(number, node->op))
        fail(traced.signature->kernel, node->site,
             "the number {} does not fit {}, where it would be {}; cast to a wider type first",
             number->attributes.text, name_of(number->dtype()),
             to_string(number->dtype(), number->attributes.constant));
  });
}

}  // namespace pto::jit
