// One element of any type, and the reference meaning of every element-wise operation.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <string>

#include "jit/support.hpp"

namespace pto::jit {

/// A double for the float types and an int64 for the rest, already rounded or wrapped to its type.
class Number {
 public:
  constexpr Number() = default;
  static constexpr Number from_real(double value) {
    return Number{std::bit_cast<std::int64_t>(value)};
  }
  static constexpr Number from_integer(std::int64_t value) { return Number{value}; }

  [[nodiscard]] constexpr double real() const { return std::bit_cast<double>(bits_); }
  [[nodiscard]] constexpr std::int64_t integer() const { return bits_; }
  friend constexpr auto operator<=>(const Number&, const Number&) = default;

 private:
  constexpr explicit Number(std::int64_t bits) : bits_(bits) {}
  std::int64_t bits_ = 0;
};

/// A type that holds every value of `dtype`, and that every device computes in.
DType widened(DType dtype);

/// The largest value of `dtype` if `positive`, else the lowest; infinite for floats.
Number limit_of(DType dtype, bool positive);
/// What reducing nothing gives.
Number identity_of(Op combiner, DType dtype);

Number convert(Number value, DType from, DType to);
/// The same bits, less the high ones or with zeros above them.
Number reinterpret(Number value, DType from, DType to);
/// Whether rounding to `dtype` has made a finite number infinite, or has saturated one.
bool overflowed(double given, Number rounded, DType dtype);
/// Nothing if the literal is outside the range of `dtype`.
std::optional<Number> from_literal(const Literal& literal, DType dtype);
/// An operation of the element-wise table on operands of type `dtype`.
Number evaluate(Op op, DType dtype, Number first, Number second = {}, Number third = {});
/// Any element-wise operation, with choices and casts, whose last operand has the type `from`.
Number evaluate_elementwise(Op op, DType from, DType to, const std::array<Number, 3>& operands);

Number load_element(DType dtype, const void* address);
void store_element(DType dtype, void* address, Number value);
/// The element as it lies in memory, zero-extended.
std::uint64_t encode(DType dtype, Number value);

std::string to_string(DType dtype, Number value);
std::string to_string(const Literal& literal);

}  // namespace pto::jit
