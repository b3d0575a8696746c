// One product of two panels, which is computed a block of the result at a time.
#pragma once

#include <vector>

#include "backends/cpu/emit/panel.hpp"
#include "backends/cpu/plan/matrix_unit.hpp"

namespace pto::jit::cpu {

/// The shape of the largest block.
struct Blocking {
  int lanes = 0;
  int registers = 0;  ///< Side by side in one row.
  int rows = 0;

  /// For a result of `cols` columns.
  Blocking(const Machine& machine, const Unit& unit, std::int64_t cols);
  [[nodiscard]] int width() const { return lanes * registers; }
};

/// Memory to fetch while `rows` rows of the result, from `first_row` on, are computed.
struct Upcoming {
  Panel panel;
  Lanes first_row = nullptr;
  std::int64_t rows = 0;
};

/// An element of a factor here is one of the unit's groups, and has the type of its sums.
struct Multiplication {
  Unit unit;
  Blocking blocking;
  Panel left;  ///< Row-major. Its window, and that of `result`, bound the work.
  Strips right;
  Panel result;  ///< Its rows are padded to whole strips.
  bool overwrites = false;
  /// The left factor of the next product, if this one's is not in a cache already.
  std::optional<Panel> next_left = {};
  std::vector<Upcoming> next_packed = {};

  /// Calls `block(row, col)` for each block of `height` rows, with its share of the prefetches.
  void for_blocks(Code& code, const Interval& rows, int height,
                  llvm::function_ref<void(Lanes, Lanes)> block) const;
  /// `sum` plus the product of two registers, for any unit but the tiles.
  Lanes multiply_add(Code& code, Lanes a, Lanes b, Lanes sum) const;
  /// Gives the result one register of sums.
  void deliver(Code& code, Lanes row, Lanes col, Lanes sum) const;
};

// A few rows of the left factor stay in the first cache while all of the right one streams past, so
// the left one is read only once. The code does not grow with the tiles.

void multiply_in_registers(Code& code, const Multiplication& product);
/// It reads the left factor's rows up to the next multiple of `kTileSide` from their first.
void multiply_in_tiles(Code& code, const Multiplication& product);

/// For so few rows that packing would gain nothing. It reads `right`, which is row-major, in place
/// of the strips, and cannot overwrite.
void multiply_in_memory(Code& code, const Multiplication& product, const Panel& right);

}  // namespace pto::jit::cpu
