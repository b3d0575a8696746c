// Strings that can be built at compile time and used as template arguments.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace pto::detail {

template <std::size_t Capacity>
struct FixedText {
  char characters[Capacity] = {};

  constexpr FixedText() = default;

  template <std::size_t N>
  constexpr FixedText(const char (&text)[N]) {
    static_assert(N <= Capacity, "pto: this name is too long");
    for (std::size_t i = 0; i < N; ++i) characters[i] = text[i];
  }

  [[nodiscard]] constexpr std::string_view view() const {
    std::size_t length = 0;
    while (characters[length] != '\0') ++length;
    return {characters, length};
  }

  constexpr FixedText operator+(std::string_view tail) const {
    FixedText joined = *this;
    std::size_t end = view().size();
    for (const char character : tail)
      if (end + 1 < Capacity) joined.characters[end++] = character;
    return joined;
  }

  constexpr FixedText operator+(std::int64_t number) const {
    if (number < 0) return *this + "-" + -number;
    const char digit = static_cast<char>('0' + number % 10);
    return (number < 10 ? *this : *this + number / 10) + std::string_view{&digit, 1};
  }

  constexpr bool operator==(const FixedText& other) const { return view() == other.view(); }
};

using Name = FixedText<32>;
using Message = FixedText<256>;

}  // namespace pto::detail
