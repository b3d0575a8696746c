#include "jit/ir/polynomial.hpp"

#include <algorithm>
#include <cmath>

namespace pto::jit {

Polynomial::Polynomial(double constant) {
  if (constant != 0) terms_[{}] = constant;
}

Polynomial operator+(Polynomial a, const Polynomial& b) {
  for (const auto& [monomial, coefficient] : b.terms_)
    if ((a.terms_[monomial] += coefficient) == 0) a.terms_.erase(monomial);
  return a;
}

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  Polynomial product;
  for (const auto& [left, left_coefficient] : a.terms_) {
    for (const auto& [right, right_coefficient] : b.terms_) {
      Polynomial::Monomial monomial = left;
      for (const auto& [value, power] : right)
        if ((monomial[value] += power) == 0) monomial.erase(value);
      if ((product.terms_[monomial] += left_coefficient * right_coefficient) == 0)
        product.terms_.erase(monomial);
    }
  }
  return product;
}

std::optional<double> Polynomial::constant() const {
  if (has([](Value) { return true; })) return std::nullopt;
  return terms_.empty() ? 0 : terms_.begin()->second;
}

bool Polynomial::is_unwieldy() const {
  constexpr std::size_t kMostTerms = 16;
  constexpr int kHighestPower = 16;
  constexpr double kLargestExact = 0x1p52;
  return terms_.size() > kMostTerms || std::ranges::any_of(terms_, [](const auto& term) {
           const auto is_high = [](const auto& factor) {
             return std::abs(factor.second) > kHighestPower;
           };
           const double size = std::abs(term.second);
           return size > kLargestExact || size < 1 / kLargestExact ||
                  term.first.size() > kHighestPower || std::ranges::any_of(term.first, is_high);
         });
}

std::optional<Polynomial> Polynomial::reciprocal() const {
  if (terms_.size() != 1) return std::nullopt;
  Polynomial result{1 / terms_.begin()->second};
  for (const auto& [value, power] : terms_.begin()->first)
    result = result * Polynomial{value, -power};
  return result;
}

Polynomial Polynomial::coefficient_of(Value value) const {
  Polynomial result;
  for (const auto& [monomial, coefficient] : terms_)
    if (Monomial rest = monomial; rest.contains(value) && rest.extract(value).mapped() == 1)
      result.terms_[rest] = coefficient;
  return result;
}

bool Polynomial::is_near(const Polynomial& other, double tolerance) const {
  return std::ranges::equal(terms_, other.terms_, [&](const auto& a, const auto& b) {
    return a.first == b.first && std::abs(a.second - b.second) <= tolerance * std::abs(a.second);
  });
}

Value Expansions::representative(Value value) {
  if (const auto known = representatives_.find(value); known != representatives_.end())
    return known->second;
  const bool is_made_by_region = value->op == Op::Counter || value->op == Op::Carried ||
                                 value->op == Op::Result || value->op == Op::Formal;
  if (is_made_by_region || has_effect(value->op) ||
      (reads_tensor(value->op) && program_.tensors[value->index()].written))
    return value;
  std::vector<Value> operands;
  operands.reserve(value->operands.size());
  for (const Value operand : value->operands) operands.push_back(representative(operand));
  return representatives_[value] =
             seen_.try_emplace({value->op, value->type, operands, value->attributes}, value)
                 .first->second;
}

Polynomial Expansions::of(Value value) {
  if (const auto known = expanded_.find(value); known != expanded_.end()) return known->second;
  const Polynomial whole = expand(value);
  return expanded_[value] = whole.is_unwieldy() ? Polynomial{representative(value)} : whole;
}

Polynomial Expansions::expand(Value value) {
  const auto operand = [&](int position) { return of(value->operands[position]); };
  const bool is_real = is_float(value->dtype());
  switch (value->op) {
    case Op::Constant: {
      const Number number = value->attributes.constant;
      const double constant = is_real ? number.real() : static_cast<double>(number.integer());
      if (std::isfinite(constant)) return constant;
      break;
    }
    case Op::Broadcast:
    case Op::SetValid:
    case Op::Item: return operand(0);
    case Op::Cast:
      if (const DType from = value->operands[0]->dtype();
          is_float(from) == is_real && bytes_of(from) <= bytes_of(value->dtype()) &&
          from != DType::Bool && !is_fp8(value->dtype()))
        return operand(0);
      break;
    case Op::Neg: return operand(0) * -1;
    case Op::Add: return operand(0) + operand(1);
    case Op::Sub: return operand(0) - operand(1);
    case Op::Mul: return operand(0) * operand(1);
    case Op::Div:
      if (const std::optional<Polynomial> inverse = operand(1).reciprocal(); inverse && is_real)
        return operand(0) * *inverse;
      break;
    default: break;
  }
  return Polynomial{representative(value)};
}

}  // namespace pto::jit
