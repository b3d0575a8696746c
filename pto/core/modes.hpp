// The choices that some operations take as an argument.
#pragma once

#include <cstdint>

namespace pto {

/// Which neighbour a cast takes when the new type cannot hold a value.
enum class RoundMode : std::uint8_t {
  none,   ///< As a plain `cast`: `rint` to a float, and `trunc` to an integer.
  rint,   ///< The nearest, with ties to even.
  round,  ///< The nearest, with ties away from zero.
  floor,
  ceil,
  trunc,
  odd,  ///< The one whose last bit is set.
};

enum class CmpMode : std::uint8_t { eq, ne, lt, le, gt, ge };

/// What an index outside a tensor does.
enum class OutOfRange : std::uint8_t {
  fail = 0,   ///< Fails the launch, before the operation touches anything.
  clamp = 1,  ///< Becomes the nearest index inside.
  wrap = 2,   ///< Is taken modulo the size, so that -1 is the last.
  zero = 3,   ///< Loads zero, and stores nothing.
  skip = 3,   ///< Another name for `zero`.
};

/// The columns that `gather_mask` and `scatter_mask` take: one of every two, of every four, or all.
enum class MaskPattern : std::uint8_t { even, odd, lane0, lane1, lane2, lane3, all };

}  // namespace pto
