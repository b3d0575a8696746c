#include "jit/derivatives/partials.hpp"

#include <cmath>
#include <numbers>

namespace pto::jit {
namespace {

using compose::apply;
using detail::Tie;

/// An operation where it is differentiated, in the type of its derivative.
struct Point {
  Term a, b, y;

  [[nodiscard]] Term number(double value) const { return compose::real(y.dtype(), value); }
};

/// The slope of erf.
Term bell(const Point& at) {
  return apply(Op::Exp, {-(at.a * at.a)}) * at.number(2 * std::numbers::inv_sqrtpi);
}

Linear of_unary(Op op, const Point& at, const Linear& t) {
  constexpr double kLn2 = std::numbers::ln2;
  const auto& [a, unused, y] = at;
  switch (op) {
    case Op::Neg: return -t;
    case Op::Abs: return t.only_where(a != 0).times_finite(where(a < 0, at.number(-1), 1));
    case Op::Exp: return t * y;
    case Op::Exp2: return t * y * at.number(kLn2);
    case Op::Expm1: return t * apply(Op::Exp, {a});
    case Op::Log: return t / a;
    case Op::Log2: return t / a * at.number(1 / kLn2);
    case Op::Log1p: return t / (a + 1);
    case Op::Sqrt: return t / y * at.number(0.5);
    case Op::Rsqrt: return t * y * y * y * at.number(-0.5);
    case Op::Tanh: return t * apply(Op::Fma, {-y, y, 1});
    case Op::Sigmoid: return t * (y * (1 - y));
    case Op::Sin: return t * apply(Op::Cos, {a});
    case Op::Cos: return -t * apply(Op::Sin, {a});
    case Op::Erf: return t * bell(at);
    case Op::Erfc: return -t * bell(at);
    default: internal_error(fmt::format("{} has no rule for its derivative", info(op).name));
  }
}

/// Both operands get all of the derivative if either is NaN.
Linear of_extreme(const Node& node, bool is_first, const Point& at, const Linear& t) {
  const bool is_high = is_first == (node.op == Op::Max);
  const Term& high = is_high ? at.a : at.b;
  const Term& low = is_high ? at.b : at.a;
  const Tie tie = node.attributes.tie;
  if (tie == Tie::Shared)
    return t.only_where(!(high < low)).times_finite(where(high == low, at.number(0.5), 1));
  return t.only_where(!(is_first == (tie == Tie::First) ? high < low : high <= low));
}

/// It is zero where the exponent is, even at a base of zero. But that zero has a slope along the
/// exponent, so it is masked only where this derivative or the next would overflow.
Linear of_base(const Point& at, const Linear& t) {
  const Term lower_power = apply(Op::Pow, {at.a, at.b - 1});
  Term counts = at.b != 0;
  if (at.b.value()->op != Op::Constant)
    counts = counts | (lower_power * lower_power < at.number(HUGE_VAL));
  return t.only_where(counts) * at.b * lower_power;
}

Linear of_binary(const Node& node, bool is_first, const Point& at, const Linear& t) {
  const auto& [a, b, y] = at;
  switch (node.op) {
    case Op::Add: return t;
    case Op::Sub: return is_first ? t : -t;
    case Op::Mul:
    case Op::Fma: return t * (is_first ? b : a);
    case Op::Div: return is_first ? t / b : -t * y / b;
    case Op::Rem: return is_first ? t : -t * apply(Op::Rint, {(a - y) / b});
    case Op::Pow:
      return is_first ? of_base(at, t) : t.only_where((a != 0) | (b < 0)) * y * apply(Op::Log, {a});
    case Op::Max:
    case Op::Min: return of_extreme(node, is_first, at, t);
    default: internal_error(fmt::format("{} has no rule for its derivative", info(node.op).name));
  }
}

/// A narrow constant stays a constant, so that it is seen to be finite.
Term widened_operand(const Term& operand) {
  const DType dtype = derivative_type(operand.dtype());
  const Value value = operand.value();
  return value->op == Op::Constant ? compose::constant(dtype, value->attributes.constant)
                                   : operand.as(dtype);
}

}  // namespace

Derivative times_partial(const Node& node, int operand, std::span<const Term> operands,
                         const Term& result, const Linear& linear) {
  if (is_locally_constant(node.op)) return std::nullopt;
  if (node.op == Op::Select) return linear.only_where(operand == 1 ? operands[0] : !operands[0]);
  if (node.op == Op::Cast || (node.op == Op::Fma && operand == 2)) return linear;
  if (operands.size() == 1)
    return of_unary(node.op, {widened_operand(operands[0]), {}, widened_operand(result)}, linear);
  return of_binary(
      node, operand == 0,
      {widened_operand(operands[0]), widened_operand(operands[1]), widened_operand(result)},
      linear);
}

}  // namespace pto::jit
