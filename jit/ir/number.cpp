#include "jit/ir/number.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include <fmt/format.h>

#include "jit/ir/float_formats.hpp"

namespace pto::jit {
namespace {

static_assert(std::endian::native == std::endian::little);

using std::int64_t;
using std::uint64_t;

int64_t wrapping_add(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}
int64_t wrapping_sub(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) - static_cast<uint64_t>(b));
}
int64_t wrapping_mul(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}
int64_t wrapping_abs(int64_t a) { return a < 0 ? wrapping_sub(0, a) : a; }

// Dividing by zero gives quotient 0 and remainder a, so a == q * b + r always holds.
int64_t total_div(int64_t a, int64_t b) { return b == 0 || b == -1 ? wrapping_mul(a, b) : a / b; }
int64_t total_rem(int64_t a, int64_t b) {
  return wrapping_sub(a, wrapping_mul(total_div(a, b), b));
}

// A count that is negative or too large shifts every bit out.
int64_t total_shl(int64_t a, int64_t b) { return static_cast<uint64_t>(b) < 64 ? a << b : 0; }
int64_t total_shr(int64_t a, int64_t b) { return a >> std::min<uint64_t>(b, 63); }

double logistic(double a) {
  const double small = std::exp(-std::fabs(a));
  return (a < 0 ? small : 1) / (1 + small);
}

double ieee_maximum(double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return a + b;
  return a > b || (a == b && std::signbit(b)) ? a : b;
}
double ieee_minimum(double a, double b) { return -ieee_maximum(-a, -b); }

// Keeps inexactness in the last bit, so that rounding again to fewer bits is one correct rounding.
template <class Wide>
float round_to_odd(Wide value) {
  const auto nearest = static_cast<float>(value);
  if (std::isnan(nearest) || nearest == value) return nearest;
  const std::uint32_t toward_zero =
      std::bit_cast<std::uint32_t>(nearest) - (std::fabs(nearest) > std::fabs(value) ? 1 : 0);
  return std::bit_cast<float>(toward_zero | 1U);
}

std::uint32_t fp8_bits(const SmallFloat& format, float value) {
  const std::uint32_t sign = std::signbit(value) ? 0x80 : 0;
  const auto size = std::bit_cast<std::uint32_t>(std::fabs(value));
  if (std::isnan(value)) return sign | format.nan;
  if (size < format.least_normal())
    return sign | std::lrint(std::ldexp(std::fabs(value), -format.last_place()));
  const int dropped = format.dropped_bits();
  const std::uint32_t to_even = (1U << (dropped - 1)) - 1 + (size >> dropped & 1);
  return sign | std::min((size - format.rebias() + to_even) >> dropped, format.overflow);
}

float fp8_value(DType dtype, std::uint32_t bits) {
  const auto as_fp16 = [](std::uint32_t half) {
    return static_cast<float>(std::bit_cast<_Float16>(static_cast<std::uint16_t>(half)));
  };
  if (dtype == DType::FP8_E5M2) return as_fp16(bits << 8);
  const std::uint32_t size = bits & 0x7f;
  // The two biases differ by eight.
  return std::copysign(size == format_of(dtype).nan ? NAN : 0x1p8F * as_fp16(size << 7),
                       size == bits ? 1.F : -1.F);
}

std::uint16_t narrow_bits(DType dtype, float value) {
  if (is_fp8(dtype)) return static_cast<std::uint16_t>(fp8_bits(format_of(dtype), value));
  if (dtype == DType::FP16) return std::bit_cast<std::uint16_t>(static_cast<_Float16>(value));
  if (std::isnan(value)) return 0x7fc0;
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return static_cast<std::uint16_t>((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

float narrow_value(DType dtype, std::uint16_t bits) {
  if (is_fp8(dtype)) return fp8_value(dtype, bits);
  if (dtype == DType::FP16) return static_cast<float>(std::bit_cast<_Float16>(bits));
  return std::bit_cast<float>(std::uint32_t{bits} << 16);
}

template <class Wide>
Number rounded(Wide value, DType dtype) {
  if (dtype == DType::FP64) return Number::from_real(static_cast<double>(value));
  if (dtype == DType::FP32) return Number::from_real(static_cast<float>(value));
  return Number::from_real(narrow_value(dtype, narrow_bits(dtype, round_to_odd(value))));
}

Number wrapped(int64_t value, DType dtype) {
  switch (dtype) {
    case DType::INT8: return Number::from_integer(static_cast<std::int8_t>(value));
    case DType::UINT8: return Number::from_integer(static_cast<std::uint8_t>(value));
    case DType::INT32: return Number::from_integer(static_cast<std::int32_t>(value));
    case DType::Bool: return Number::from_integer(value != 0 ? 1 : 0);
    default: return Number::from_integer(value);
  }
}

Number saturated(double value, DType dtype) {
  const Number low = limit_of(dtype, false);
  const Number high = limit_of(dtype, true);
  if (std::isnan(value)) return {};
  if (value <= static_cast<double>(low.integer())) return low;
  if (value >= static_cast<double>(high.integer())) return high;
  return Number::from_integer(static_cast<int64_t>(value));
}

// NOLINTBEGIN(bugprone-branch-clone, readability-implicit-bool-conversion): rows of a table.
double real_meaning(Op op, double a, double b, double c) {
  switch (op) {
#define PTO_ROW(code, name, arity, accepts, yields, cost, real, integer) \
  case Op::code: return (real);
    PTO_ELEMENTWISE_OPERATIONS(PTO_ROW)
#undef PTO_ROW
    default: internal_error("not an element-wise operation");
  }
}

int64_t integer_meaning(Op op, int64_t a, int64_t b) {
  switch (op) {
#define PTO_ROW(code, name, arity, accepts, yields, cost, real, integer) \
  case Op::code: return (integer);
    PTO_ELEMENTWISE_OPERATIONS(PTO_ROW)
#undef PTO_ROW
    default: internal_error("not an element-wise operation");
  }
}
// NOLINTEND(bugprone-branch-clone, readability-implicit-bool-conversion)

template <class T>
T read_as(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

}  // namespace

DType widened(DType dtype) {
  if (bytes_of(dtype) >= 4) return dtype;
  return is_narrow_float(dtype) ? DType::FP32 : DType::INT32;
}

Number limit_of(DType dtype, bool positive) {
  if (is_float(dtype)) return Number::from_real(positive ? HUGE_VAL : -HUGE_VAL);
  if (dtype == DType::Bool) return Number::from_integer(positive ? 1 : 0);
  if (dtype == DType::UINT8) return Number::from_integer(positive ? 255 : 0);
  const int64_t largest = std::numeric_limits<int64_t>::max() >> (64 - 8 * bytes_of(dtype));
  return Number::from_integer(positive ? largest : -largest - 1);
}

Number identity_of(Op combiner, DType dtype) {
  if (combiner == Op::Mul) return convert(Number::from_integer(1), DType::INT64, dtype);
  return combiner == Op::Add ? Number{} : limit_of(dtype, combiner == Op::Min);
}

Number convert(Number value, DType from, DType to) {
  if (!is_float(from)) {
    // A long double holds every int64, so this rounds once.
    return is_float(to) ? rounded(static_cast<long double>(value.integer()), to)
                        : wrapped(value.integer(), to);
  }
  if (to == DType::Bool) return Number::from_integer(value.real() != 0 ? 1 : 0);
  return is_float(to) ? rounded(value.real(), to) : saturated(value.real(), to);
}

Number reinterpret(Number value, DType from, DType to) {
  const uint64_t bits = encode(from, value);
  return load_element(to, &bits);
}

bool overflowed(double given, Number rounded, DType dtype) {
  constexpr double kHalfLastPlace = 16;
  if (dtype == DType::FP8_E4M3) return std::fabs(given) > kLargestE4M3 + kHalfLastPlace;
  return std::isinf(rounded.real()) && std::isfinite(given);
}

std::optional<Number> from_literal(const Literal& literal, DType dtype) {
  if (!literal.integral && !is_float(dtype)) return std::nullopt;
  const Number number = literal.integral
                            ? convert(Number::from_integer(literal.integer), DType::INT64, dtype)
                            : rounded(literal.real, dtype);
  if (is_float(dtype) ? overflowed(literal.real, number, dtype)
                      : number.integer() != literal.integer)
    return std::nullopt;
  return number;
}

Number evaluate(Op op, DType dtype, Number first, Number second, Number third) {
  const bool compares = info(op).yields == detail::Yields::Boolean;
  if (!is_float(dtype))
    return wrapped(integer_meaning(op, first.integer(), second.integer()), dtype);
  // Any other operation, if done in FP64 and then rounded, gives what it would in FP32.
  if (op == Op::Fma && dtype != DType::FP64)
    return rounded(std::fmaf(static_cast<float>(first.real()), static_cast<float>(second.real()),
                             static_cast<float>(third.real())),
                   dtype);
  const double result = real_meaning(op, first.real(), second.real(), third.real());
  return compares ? Number::from_integer(static_cast<int64_t>(result)) : rounded(result, dtype);
}

Number evaluate_elementwise(Op op, DType from, DType to, const std::array<Number, 3>& operands) {
  const auto& [first, second, third] = operands;
  if (op == Op::Select) return first.integer() != 0 ? second : third;
  if (op == Op::Cast) return convert(first, from, to);
  if (op == Op::Bitcast) return reinterpret(first, from, to);
  return evaluate(op, from, first, second, third);
}

Number load_element(DType dtype, const void* address) {
  switch (dtype) {
    case DType::FP64: return Number::from_real(read_as<double>(address));
    case DType::FP32: return Number::from_real(read_as<float>(address));
    case DType::FP16:
    case DType::BF16:
      return Number::from_real(narrow_value(dtype, read_as<std::uint16_t>(address)));
    case DType::FP8_E4M3:
    case DType::FP8_E5M2:
      return Number::from_real(fp8_value(dtype, read_as<std::uint8_t>(address)));
    case DType::INT32: return Number::from_integer(read_as<std::int32_t>(address));
    case DType::INT64: return Number::from_integer(read_as<int64_t>(address));
    default: return wrapped(read_as<std::uint8_t>(address), dtype);
  }
}

std::uint64_t encode(DType dtype, Number value) {
  if (dtype == DType::FP32) return std::bit_cast<std::uint32_t>(static_cast<float>(value.real()));
  if (is_narrow_float(dtype)) return narrow_bits(dtype, static_cast<float>(value.real()));
  return static_cast<uint64_t>(value.integer()) & (~uint64_t{0} >> (64 - 8 * bytes_of(dtype)));
}

void store_element(DType dtype, void* address, Number value) {
  const uint64_t bits = encode(dtype, value);
  std::memcpy(address, &bits, static_cast<std::size_t>(bytes_of(dtype)));
}

std::string to_string(DType dtype, Number value) {
  if (dtype == DType::FP64) return fmt::to_string(value.real());
  if (is_float(dtype)) return fmt::to_string(static_cast<float>(value.real()));
  return fmt::to_string(value.integer());
}

std::string to_string(const Literal& literal) {
  return literal.integral ? fmt::to_string(literal.integer) : fmt::to_string(literal.real);
}

}  // namespace pto::jit
