// Values of a traced program as polynomials in the values that are not sums or products, so that
// two spellings of one quantity can be compared.
#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "jit/ir/program.hpp"

namespace pto::jit {

class Polynomial {
 public:
  /// Each value, and its power.
  using Monomial = std::map<Value, int>;

  Polynomial(double constant = 0);
  explicit Polynomial(Value value, int power = 1) : terms_{{{{value, power}}, 1}} {}

  friend Polynomial operator+(Polynomial a, const Polynomial& b);
  friend Polynomial operator*(const Polynomial& a, const Polynomial& b);
  friend Polynomial operator-(const Polynomial& a, const Polynomial& b) { return a + (b * -1); }

  [[nodiscard]] const std::map<Monomial, double>& terms() const { return terms_; }
  [[nodiscard]] std::optional<double> constant() const;
  /// Whether it has so many terms, or such large powers, that it should not be multiplied further.
  [[nodiscard]] bool is_unwieldy() const;
  /// Of a single term.
  [[nodiscard]] std::optional<Polynomial> reciprocal() const;
  /// What multiplies the first power of `value`.
  [[nodiscard]] Polynomial coefficient_of(Value value) const;
  /// Whether each coefficient is that of `other`, to within `tolerance` of its size.
  [[nodiscard]] bool is_near(const Polynomial& other, double tolerance) const;

  template <class Test>
  [[nodiscard]] bool has(const Test& test) const {
    for (const auto& [monomial, coefficient] : terms_)
      for (const auto& [value, power] : monomial)
        if (test(value)) return true;
    return false;
  }

 private:
  std::map<Monomial, double> terms_;
};

/// Tracing merges nothing, so this finds the nodes that compute the same value.
class Expansions {
 public:
  explicit Expansions(const Declarations& program) : program_(program) {}

  /// The first node seen that is sure to equal `value`.
  Value representative(Value value);
  /// Integers are taken not to wrap, and floats not to round.
  Polynomial of(Value value);

 private:
  Polynomial expand(Value value);

  const Declarations& program_;
  std::unordered_map<Value, Value> representatives_;
  std::map<std::tuple<Op, Type, std::vector<Value>, Attributes>, Value> seen_;
  std::unordered_map<Value, Polynomial> expanded_;
};

}  // namespace pto::jit
