// The element types of tiles, scalars and tensors.
#pragma once

#include <concepts>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace pto {

/// An element type as a run-time value.
enum class DType : std::uint8_t {
  FP64,
  FP32,
  FP16,
  BF16,
  INT8,
  UINT8,
  INT32,
  INT64,
  Bool,
  FP8_E4M3,
  FP8_E5M2
};

namespace detail {

template <DType Code, class Storage, class Host = Storage>
struct ElementTag {
  static constexpr DType dtype = Code;
  using storage = Storage;  ///< One element in a tensor's memory.
  using host = Host;        ///< What `to_vector` returns.
};

inline constexpr DType kLastElement = DType::FP8_E5M2;

constexpr bool is_half(DType type) { return type == DType::FP16 || type == DType::BF16; }
constexpr bool is_fp8(DType type) { return type == DType::FP8_E4M3 || type == DType::FP8_E5M2; }
/// One that is computed with, and reaches the host, as FP32.
constexpr bool is_narrow_float(DType type) { return is_half(type) || is_fp8(type); }
constexpr bool is_float(DType type) { return type <= DType::FP32 || is_narrow_float(type); }
constexpr bool is_integer(DType type) { return !is_float(type) && type != DType::Bool; }

constexpr int bytes_of(DType type) {
  constexpr int bytes[] = {8, 4, 2, 2, 1, 1, 4, 8, 1, 1, 1};
  return bytes[static_cast<int>(type)];
}

constexpr std::string_view name_of(DType type) {
  constexpr std::string_view names[] = {"FP64",  "FP32",  "FP16", "BF16",     "INT8",    "UINT8",
                                        "INT32", "INT64", "Bool", "FP8_E4M3", "FP8_E5M2"};
  return names[static_cast<int>(type)];
}

}  // namespace detail

struct FP64 : detail::ElementTag<DType::FP64, double> {};
struct FP32 : detail::ElementTag<DType::FP32, float> {};
struct FP16 : detail::ElementTag<DType::FP16, std::uint16_t, float> {};
struct BF16 : detail::ElementTag<DType::BF16, std::uint16_t, float> {};
struct INT8 : detail::ElementTag<DType::INT8, std::int8_t> {};
struct UINT8 : detail::ElementTag<DType::UINT8, std::uint8_t> {};
struct INT32 : detail::ElementTag<DType::INT32, std::int32_t> {};
struct INT64 : detail::ElementTag<DType::INT64, std::int64_t> {};
struct Bool : detail::ElementTag<DType::Bool, bool> {};
// These two are stored, cast, summed and multiplied as matrices. They have no other arithmetic.
// NOLINTBEGIN(readability-identifier-naming): named as their formats are.
struct FP8_E4M3 : detail::ElementTag<DType::FP8_E4M3, std::uint8_t, float> {};
struct FP8_E5M2 : detail::ElementTag<DType::FP8_E5M2, std::uint8_t, float> {};
// NOLINTEND(readability-identifier-naming)

template <class T>
concept Element =
    std::same_as<decltype(T::dtype), const DType> && requires { typename T::storage; };

/// A float type that has arithmetic.
template <class T>
concept FloatElement = Element<T> && detail::is_float(T::dtype) && !detail::is_fp8(T::dtype);

/// The type that sums and products of `T` are accumulated in.
template <Element T>
using accum_t = std::conditional_t<detail::is_narrow_float(T::dtype), FP32,
                                   std::conditional_t<detail::bytes_of(T::dtype) == 1, INT32, T>>;

namespace detail {

/// A C++ number that has not been given an element type yet.
struct Literal {
  bool integral = true;
  std::int64_t integer = 0;
  double real = 0;

  constexpr Literal() = default;

  template <class N>
    requires std::is_arithmetic_v<N>
  constexpr Literal(N value) : integral(std::is_integral_v<N>), real(static_cast<double>(value)) {
    if constexpr (std::is_integral_v<N>) {
      integer = static_cast<std::int64_t>(+value);
      // An unsigned value past INT64 fits no integer element type.
      integral = std::is_signed_v<N> || integer >= 0;
    }
  }
};

}  // namespace detail
}  // namespace pto
