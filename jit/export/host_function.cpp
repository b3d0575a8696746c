// Each step is a variable that holds what a Number would: an int64_t or a double, already wrapped
// or rounded to the step's type.
#include "jit/export/host_function.hpp"

#include "jit/export/c_types.hpp"

namespace pto::jit {
namespace {

using Step = HostValue::Step;

std::string_view form_for_any_type(Op op) {
  switch (op) {
    case Op::Eq: return "{0} == {1}";
    case Op::Ne: return "{0} != {1}";
    case Op::Lt: return "{0} < {1}";
    case Op::Le: return "{0} <= {1}";
    case Op::Gt: return "{0} > {1}";
    case Op::Ge: return "{0} >= {1}";
    case Op::Select: return "{0} ? {1} : {2}";
    default: internal_error(fmt::format("no C for {}", info(op).name));
  }
}

/// Unsigned arithmetic wraps, where signed overflow would be undefined.
std::string_view form_for_integers(Op op) {
  switch (op) {
    case Op::Neg: return "0 - (uint64_t){0}";
    case Op::Abs: return "{0} < 0 ? 0 - (uint64_t){0} : (uint64_t){0}";
    case Op::Not: return "!{0}";
    case Op::Add: return "(uint64_t){0} + {1}";
    case Op::Sub: return "(uint64_t){0} - {1}";
    case Op::Mul: return "(uint64_t){0} * {1}";
    case Op::Div: return "{1} == 0 || {1} == -1 ? (int64_t)((uint64_t){0} * {1}) : {0} / {1}";
    case Op::Rem: return "{1} == 0 ? {0} : {1} == -1 ? 0 : {0} % {1}";
    case Op::Max: return "{0} > {1} ? {0} : {1}";
    case Op::Min: return "{0} < {1} ? {0} : {1}";
    case Op::And: return "{0} & {1}";
    case Op::Or: return "{0} | {1}";
    case Op::Xor: return "{0} ^ {1}";
    case Op::Shl: return "(uint64_t){1} < 64 ? (uint64_t){0} << {1} : 0";
    case Op::Shr: return "{0} >> ((uint64_t){1} < 64 ? {1} : 63)";
    default: return form_for_any_type(op);
  }
}

/// Built-ins, because <math.h> would take many names that an export may have.
std::string_view form_for_floats(Op op, DType dtype) {
  switch (op) {
    case Op::Neg: return "-{0}";
    case Op::Abs: return "__builtin_fabs({0})";
    case Op::Floor: return "__builtin_floor({0})";
    case Op::Rint: return "__builtin_rint({0})";
    case Op::Add: return "{0} + {1}";
    case Op::Sub: return "{0} - {1}";
    case Op::Mul: return "{0} * {1}";
    case Op::Max: return "{0} > {1} || __builtin_isnan({0}) ? {0} : {1}";
    case Op::Min: return "{0} < {1} || __builtin_isnan({0}) ? {0} : {1}";
    case Op::Fma:
      return dtype == DType::FP64 ? "__builtin_fma({0}, {1}, {2})"
                                  : "__builtin_fmaf((float){0}, (float){1}, (float){2})";
    default: return form_for_any_type(op);
  }
}

/// Its bits of exponent and of fraction, as host_floats.h takes them.
std::string_view float_format(DType dtype) {
  switch (dtype) {
    case DType::FP64: return "11, 52";
    case DType::FP32: return "8, 23";
    case DType::FP16: return "5, 10";
    default: return "8, 7";
  }
}

std::string integer_literal(std::int64_t value) {
  // The lowest integer has no signed literal.
  return value < 0 ? fmt::format("(int64_t){}u", static_cast<std::uint64_t>(value))
                   : std::to_string(value);
}

/// The element in the low bits of `word`.
std::string decoded(const std::string& word, DType dtype) {
  return is_float(dtype) ? fmt::format("NAME_decode_float({}, {})", word, float_format(dtype))
                         : fmt::format("({}){}", c_type(dtype), word);
}

std::string narrowed(const std::string& wide, DType dtype) {
  return is_float(dtype) ? fmt::format("NAME_round_float({}, {})", wide, float_format(dtype))
                         : fmt::format("({})({})", c_type(dtype), wide);
}

std::string converted(const std::string& operand, DType from, DType to) {
  if (!is_float(from) || !is_integer(to)) return narrowed(operand, to);
  return fmt::format("NAME_saturate_float({}, {}, {})", operand,
                     integer_literal(limit_of(to, false).integer()),
                     integer_literal(limit_of(to, true).integer()));
}

std::string expression_of(const Step& step) {
  const auto operand = [&](int k) { return fmt::format("v{}", step.operands[k]); };
  if (step.op == Op::Argument) return decoded(fmt::format("words[{}]", step.word), step.dtype);
  if (step.op == Op::Constant)
    return decoded(integer_literal(static_cast<std::int64_t>(encode(step.dtype, step.constant))),
                   step.dtype);
  if (step.op == Op::Cast) return converted(operand(0), step.operand_dtype, step.dtype);
  const std::string_view form = is_float(step.operand_dtype)
                                    ? form_for_floats(step.op, step.operand_dtype)
                                    : form_for_integers(step.op);
  return narrowed(fmt::format(fmt::runtime(form), operand(0), operand(1), operand(2)), step.dtype);
}

}  // namespace

std::string define_host_function(std::string_view name, const HostValue& value) {
  // Volatile steps are neither fused, nor moved to where the caller's rounding mode holds.
  const bool has_floats = !value.is_certain();
  std::string body;
  for (int position = 0; const Step& step : value.steps())
    body +=
        fmt::format("  const {}{} v{} = {};\n", has_floats ? "volatile " : "",
                    is_float(step.dtype) ? "double" : "int64_t", position++, expression_of(step));
  if (has_floats)
    body = "  fenv_t callers;\n  fegetenv(&callers);\n  fesetenv(FE_DFL_ENV);\n" + body +
           "  fesetenv(&callers);\n";
  return fmt::format(
      "static inline int64_t {}(const int64_t* words) {{\n  (void)words;\n{}  return v{};\n}}\n\n",
      name, body, value.steps().size() - 1);
}

}  // namespace pto::jit
