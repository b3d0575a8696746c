// Multiplies two panels, one block of the result at a time, with the block's sums in registers.
#pragma once

#include <vector>

#include "backends/cpu/emit/matrix/panel.hpp"

namespace pto::jit::cpu {

/// The shape of the largest block.
struct Blocking {
  int lanes = 0;
  int registers = 0;  ///< Side by side in one row.
  int rows = 0;

  /// For a result of `cols` columns, whose factors have been converted to `dtype`.
  Blocking(const Machine& machine, DType dtype, std::int64_t cols);
  [[nodiscard]] int width() const { return lanes * registers; }
};

struct Multiplication {
  Blocking blocking;
  Panel left;  ///< Row-major. Its window, and that of `result`, bound the work.
  Strips right;
  Panel result;  ///< Its rows are padded to whole strips.
  bool overwrites = false;
  /// The left factor of the next product, if this one's is not in a cache already.
  std::optional<Panel> next_left = {};
  std::vector<Panel> next_packed = {};  ///< What will be packed for the next product.
};

/// A few rows of the left factor stay in the first cache while all of the right one streams past,
/// so the left one is read only once and needs no packing. The code does not grow with the tiles.
void multiply(Code& code, const Multiplication& product);

}  // namespace pto::jit::cpu
