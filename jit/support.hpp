// Names that the whole compiler shares with the front end, and its two kinds of failure.
#pragma once

#include <source_location>
#include <string>
#include <string_view>
#include <utility>

#include <fmt/core.h>

#include <pto/core/error.hpp>
#include <pto/core/memory_space.hpp>
#include <pto/core/operations.hpp>
#include <pto/core/parameter.hpp>
#include <pto/core/site.hpp>

namespace pto::jit {

using detail::Axis;
using detail::bytes_of;
using detail::is_float;
using detail::is_fp8;
using detail::is_half;
using detail::is_integer;
using detail::is_narrow_float;
using detail::Literal;
using detail::name_of;
using detail::Op;
using detail::Role;
using detail::Site;

/// "pto: kernel 'softmax': load: what (file.cpp:12)". Parts that are not known are left out.
std::string describe_error(std::string_view kernel, const Site& site, std::string_view what);

/// Reports a mistake in the user's program or arguments.
template <class... Values>
[[noreturn]] void fail(std::string_view kernel, const Site& site,
                       fmt::format_string<Values...> what, Values&&... values) {
  throw Error{describe_error(kernel, site, fmt::format(what, std::forward<Values>(values)...))};
}

/// Reports a mistake in pto itself.
[[noreturn]] void internal_error(std::string_view what,
                                 std::source_location here = std::source_location::current());

/// Throws `message` as the kind of error that `error` is.
[[noreturn]] void reword(const Error& error, const std::string& message);

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) {
  return a / b + (a % b > 0 ? 1 : 0);
}
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }

/// No view has more elements, and no device as many bytes. That leaves room to turn any element
/// offset into bytes, and to add several.
inline constexpr std::int64_t kLargestSpan = std::int64_t{1} << 56;

/// The product of two sizes, or `most` if that is less.
constexpr std::int64_t capped_product(std::int64_t a, std::int64_t b,
                                      std::int64_t most = kLargestSpan) {
  std::int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) || product > most ? most : product;
}

constexpr Axis other(Axis axis) { return axis == Axis::Rows ? Axis::Cols : Axis::Rows; }

/// One `T` for the rows and one for the columns.
template <class T>
struct PerAxis {
  T rows{};
  T cols{};

  T& operator[](Axis axis) { return axis == Axis::Rows ? rows : cols; }
  const T& operator[](Axis axis) const { return axis == Axis::Rows ? rows : cols; }
  friend auto operator<=>(const PerAxis&, const PerAxis&) = default;
};

inline constexpr Axis kAxes[] = {Axis::Rows, Axis::Cols};

}  // namespace pto::jit
