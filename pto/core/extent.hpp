// The size of one axis of a tile or tensor parameter: a number, or a name bound at launch.
#pragma once

#include <concepts>
#include <cstdint>

#include <pto/core/text.hpp>

namespace pto {

/// A named extent. The compiler, not the author, decides how an axis of this size is held.
template <detail::Name Label>
struct Dim {
  static_assert(!Label.view().empty(), "pto: a Dim needs a name");
};

/// A tile's extent that C++ knows only by name. `fix_size` gives it a number while the kernel is
/// traced, so one compiled lambda serves every tile size.
template <detail::Name Label>
struct FixedDim {
  static_assert(!Label.view().empty(), "pto: a FixedDim needs a name");
};

/// Structural, so that `64`, `64u` and `std::size_t{64}` name one tile type.
struct Extent {
  std::int64_t size = 0;
  detail::Name name;

  constexpr Extent() = default;

  template <std::integral N>
  constexpr Extent(N number) : size(static_cast<std::int64_t>(number)) {}

  template <detail::Name Label>
  constexpr Extent(Dim<Label> /*dim*/) : name(Label) {}

  template <detail::Name Label>
  constexpr Extent(FixedDim<Label> /*dim*/) : size(-1), name(Label) {}

  [[nodiscard]] constexpr bool is_named() const { return name.characters[0] != '\0'; }
  [[nodiscard]] constexpr bool is_fixed_dim() const { return is_named() && size < 0; }
  [[nodiscard]] constexpr bool is_dim() const { return is_named() && size == 0; }

  friend constexpr bool operator==(const Extent& a, const Extent& b) {
    return a.size == b.size && a.name == b.name;
  }
};

namespace detail {

inline constexpr int kMaxRank = 5;

/// The two axes of a tile.
enum class Axis : std::uint8_t { Rows, Cols };

constexpr bool is_valid(const Extent& extent) { return extent.is_named() || extent.size >= 1; }

constexpr Message operator+(const Message& message, const Extent& extent) {
  return extent.is_named() ? message + extent.name.view() : message + extent.size;
}

}  // namespace detail
}  // namespace pto
