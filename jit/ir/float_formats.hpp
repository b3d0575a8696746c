// The floats whose exponent is narrower than FP32's, for code that converts them by hand.
#pragma once

#include <cstdint>

#include "jit/support.hpp"

namespace pto::jit {

struct SmallFloat {
  int fraction_bits = 0;
  int bias = 0;
  /// The bits of a magnitude that is too large: infinity, or the largest number if there is none.
  std::uint32_t overflow = 0;
  std::uint32_t nan = 0;

  [[nodiscard]] constexpr int dropped_bits() const { return 23 - fraction_bits; }
  /// What the bits of an FP32 lose when its exponent takes this bias.
  [[nodiscard]] constexpr std::uint32_t rebias() const { return (127U - bias) << 23; }
  /// The bits of the least normal number, as an FP32.
  [[nodiscard]] constexpr std::uint32_t least_normal() const { return rebias() + (1U << 23); }
  /// The least subnormal is two to this power.
  [[nodiscard]] constexpr int last_place() const { return 1 - bias - fraction_bits; }
};

constexpr SmallFloat format_of(DType dtype) {
  if (dtype == DType::FP8_E4M3) return {3, 7, 0x7e, 0x7f};
  if (dtype == DType::FP8_E5M2) return {2, 15, 0x7c, 0x7f};
  return {10, 15, 0x7c00, 0x7e00};
}

inline constexpr double kLargestE4M3 = 448;

}  // namespace pto::jit
