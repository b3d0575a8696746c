#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <source_location>
#include <type_traits>

#include <pto/core/extent.hpp>

namespace pto {
namespace detail {

template <class R>
concept NumberRange = requires(const R& range) {
  range.size();
  requires std::is_arithmetic_v<std::remove_cvref_t<decltype(*range.begin())>>;
};

}  // namespace detail

/// A tensor's shape or strides: up to five integers, with no allocation.
class Dimensions {
 public:
  Dimensions() = default;

  template <std::integral... N>
    requires(sizeof...(N) > 0)
  Dimensions(N... values) {
    static_assert(sizeof...(N) <= detail::kMaxRank, "pto: a tensor has at most five dimensions");
    (push_back(static_cast<std::int64_t>(values)), ...);
  }

  template <detail::NumberRange R>
  Dimensions(const R& values, std::source_location where = std::source_location::current()) {
    for (const auto value : values) push_back(static_cast<std::int64_t>(value), where);
  }

  /// Throws past five.
  void push_back(std::int64_t value, std::source_location where = std::source_location::current());

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] const std::int64_t* begin() const { return values_.data(); }
  [[nodiscard]] const std::int64_t* end() const { return begin() + size_; }
  [[nodiscard]] std::int64_t back() const { return values_[size_ - 1]; }
  std::int64_t operator[](std::size_t axis) const { return values_[axis]; }
  std::int64_t& operator[](std::size_t axis) { return values_[axis]; }

  friend bool operator==(const Dimensions&, const Dimensions&) = default;

 private:
  std::array<std::int64_t, detail::kMaxRank> values_{};
  std::size_t size_ = 0;
};

}  // namespace pto
