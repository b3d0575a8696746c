// Dual numbers in FP64, which also track how much has cancelled in them.
#pragma once

#include <cmath>

namespace example::exact {

/// A sum, and the size of its terms. Rounding errors grow with the terms, however small the sum.
struct Sum {
  double value = 0;
  double terms = 0;

  static Sum of(double term) { return {term, std::abs(term)}; }

  friend Sum operator+(Sum a, Sum b) { return {a.value + b.value, a.terms + b.terms}; }
  friend Sum operator*(Sum a, Sum b) { return {a.value * b.value, a.terms * b.terms}; }
};

/// A number, and its derivative along one direction.
struct Dual {
  Sum at;
  Sum slope;

  Dual(double constant = 0) : at(Sum::of(constant)) {}
  Dual(Sum value, Sum derivative) : at(value), slope(derivative) {}

  friend Dual operator+(const Dual& a, const Dual& b) { return {a.at + b.at, a.slope + b.slope}; }
  friend Dual operator-(const Dual& a, const Dual& b) { return a + (-1 * b); }
  friend Dual operator*(const Dual& a, const Dual& b) {
    return {a.at * b.at, (a.slope * b.at) + (a.at * b.slope)};
  }
  /// Apart from the product rule, where the constant's slope of zero would meet a logit of -inf.
  friend Dual operator*(double a, const Dual& b) {
    return {Sum::of(a) * b.at, Sum::of(a) * b.slope};
  }

  friend Dual exp(const Dual& x) {
    const double y = std::exp(x.at.value);
    return x.chained(y, y);
  }
  friend Dual log(const Dual& x) { return x.chained(std::log(x.at.value), 1 / x.at.value); }
  friend Dual tanh(const Dual& x) {
    const double y = std::tanh(x.at.value);
    return x.chained(y, 1 - (y * y));
  }

 private:
  [[nodiscard]] Dual chained(double value, double derivative) const {
    return {Sum::of(value), Sum::of(derivative) * slope};
  }
};

}  // namespace example::exact
