// The factors of a product where they lie, and their copies in the form that registers load.
#pragma once

#include <optional>

#include "backends/cpu/emit/code.hpp"

namespace pto::jit::cpu {

/// `begin` to `end - 1`, and never reversed.
struct Interval {
  Lanes begin = nullptr;
  Lanes end = nullptr;
};

/// A tile in memory. Only what is inside the window exists.
struct Panel {
  DType dtype = DType::FP32;
  PerAxis<std::int64_t> extents;
  Lanes origin = nullptr;
  PerAxis<Lanes> strides;  ///< In elements.
  PerAxis<Interval> window;

  [[nodiscard]] Lanes address(Code& code, Lanes row, Lanes col) const;
  /// The axis along which elements are known to be adjacent.
  [[nodiscard]] std::optional<Axis> unit_axis(Code& code) const;
};

/// A tile cut into strips of `width` columns, which are row-major and follow one another.
struct Strips {
  DType dtype = DType::FP32;
  std::int64_t rows = 0;
  std::int64_t width = 0;  ///< A whole number of registers.
  Lanes origin = nullptr;

  /// A spare row after each strip spreads one row of the tile over the sets of the cache.
  [[nodiscard]] std::int64_t elements(std::int64_t cols) const {
    return (rows + 1) * round_up(cols, width);
  }
  [[nodiscard]] Lanes address(Code& code, Lanes row, Lanes col) const;
  /// The columns of the strips that `cols` touches.
  [[nodiscard]] Interval covering(Code& code, const Interval& cols) const;
};

/// Copies and converts the window of `from`. The other columns of the strips it touches become
/// zero.
void pack(Code& code, const Panel& from, const Strips& to);

}  // namespace pto::jit::cpu
