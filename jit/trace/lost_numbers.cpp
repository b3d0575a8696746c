#include "jit/trace/lost_numbers.hpp"

#include <charconv>
#include <cmath>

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

double as_written(Value lost) {
  const std::string& text = lost->attributes.text;
  double written = 0;
  std::from_chars(text.data(), text.data() + text.size(), written);
  return written;
}

/// Whether no element could bring it back into range, since even half of it is outside.
bool is_far_outside(Value lost) { return !from_literal(as_written(lost) / 2, lost->dtype()); }

/// Whether an element of zero compares with the number as it does with the zero that replaced it.
bool compares_alike(Value lost, Op comparison, bool is_first) {
  const Number zero = Number::from_real(0);
  const Number written = Number::from_real(as_written(lost));
  return evaluate(comparison, DType::FP64, is_first ? written : zero, is_first ? zero : written,
                  zero)
             .integer() == evaluate(comparison, DType::FP64, zero, zero, zero).integer();
}

bool is_harmless(Value lost, Op use, bool is_first) {
  if (only_chooses(use)) return true;
  const bool adds = use == Op::Add || use == Op::Sub;
  const bool compares = info(use).yields == detail::Yields::Boolean;
  if (lost->attributes.constant.real() == 0)
    return adds || writes_tensor(use) || (compares && compares_alike(lost, use, is_first));
  if (writes_tensor(use)) return as_written(lost) < 0 && is_far_outside(lost);
  return compares || (adds && is_far_outside(lost));
}

/// For a value that may have been chosen to be `lost`. A negative one is a mask, and is scaled as
/// one. Any other would give infinity or zero where a small factor or a large dividend gives
/// neither.
bool is_harmless_if_chosen(Value lost, Op use) {
  return lost->attributes.constant.real() <= 0 || (use != Op::Mul && use != Op::Div) ||
         !from_literal(std::sqrt(as_written(lost)), lost->dtype());
}

[[noreturn]] void refuse(const Program& traced, Value use, Value lost) {
  fail(traced.signature->kernel, use->site,
       "the number {} does not fit {}, where it would be {}; cast to a wider type first",
       lost->attributes.text, name_of(lost->dtype()),
       to_string(lost->dtype(), lost->attributes.constant));
}

}  // namespace

Value float_constant(Builder& builder, const Literal& literal, DType dtype) {
  const Number number = rounded_literal(literal, dtype);
  const bool is_lost =
      overflowed(literal.real, number, dtype) || (number.real() == 0 && literal.real != 0);
  return builder.add(
      {Op::Constant, {dtype}, {}, {.constant = number, .text = is_lost ? to_string(literal) : ""}});
}

void refuse_lost_numbers(const Program& traced) {
  NodeMap<Value> lost{traced};
  NodeMap<Value> chosen{traced};
  const auto may_be = [&](Value node) { return lost[node] != nullptr ? lost[node] : chosen[node]; };
  walk(traced.body, [&](Value node) {
    if (node->op == Op::Constant && !node->attributes.text.empty()) lost[node] = node;
    if (node->op == Op::Broadcast || node->op == Op::Neg || node->op == Op::SetValid ||
        node->op == Op::Frozen || is_placement(node->op)) {
      lost[node] = lost[node->operands[0]];
      chosen[node] = chosen[node->operands[0]];
      return;
    }
    for (const Value operand : node->operands) {
      if (lost[operand] != nullptr &&
          !is_harmless(lost[operand], node->op, operand == node->operands[0]))
        refuse(traced, node, lost[operand]);
      if (chosen[operand] != nullptr && !is_harmless_if_chosen(chosen[operand], node->op))
        refuse(traced, node, chosen[operand]);
      if ((node->op == Op::Select || node->op == Op::Max) && may_be(operand) != nullptr)
        chosen[node] = may_be(operand);
    }
    if (node->op == Op::For)
      for (const Value result : node->results)
        chosen[node->regions[0].parameters[1 + result->index()]] =
            may_be(node->operands[kBoundsPerAxis + result->index()]);
  });
}

}  // namespace pto::jit
