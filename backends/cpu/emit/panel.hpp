// Tiles where they lie, such as the factors of a product, and their copies in the form that
// registers load.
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

/// The least interval of whole `step`s that covers `interval`.
Interval rounded_outward(Code& code, const Interval& interval, std::int64_t step);

/// A tile cut into strips of `width` columns, which are row-major and follow one another.
struct Strips {
  DType dtype = DType::FP32;
  std::int64_t rows = 0;   ///< A multiple of `row_step`.
  std::int64_t width = 0;  ///< A whole number of registers.
  Lanes origin = nullptr;
  int group = 1;     ///< This many rows are interleaved, so that a column has them side by side.
  int row_step = 1;  ///< Rows are read this many at a time. A multiple of `group`.
  bool is_flipped = false;  ///< Whether each element has its top bit inverted.

  /// A spare row after each strip spreads one row of the tile over the sets of the cache.
  [[nodiscard]] std::int64_t elements(std::int64_t cols) const {
    return (rows + group) * round_up(cols, width);
  }
  [[nodiscard]] Lanes address(Code& code, Lanes row, Lanes col) const;
  /// The columns of the strips that `cols` touches.
  [[nodiscard]] Interval covering(Code& code, const Interval& cols) const {
    return rounded_outward(code, cols, width);
  }
};

/// Copies and converts the window of `from`. The rest of the strips and of the steps of rows that
/// it touches becomes zero.
void pack(Code& code, const Panel& from, const Strips& to);

}  // namespace pto::jit::cpu
