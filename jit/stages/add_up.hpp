// The stages that turn the stripes' partial totals into the totals.
#pragma once

#include "jit/stages/totals.hpp"

namespace pto::jit {

/// Totals of one shape that move along the same axes, and so share their launches.
struct Partials {
  std::vector<Total> totals;
  Size count;   ///< How many partials make each total. If that is one, it was stored as the total.
  Size places;  ///< How many iterations the moving axes have.
  /// For each total: [count, places, lines, length], with lines along the tile's inner axis.
  std::vector<int> tensors = {};

  [[nodiscard]] const Shape& shape() const { return totals[0].node()->shape(); }
  [[nodiscard]] const GridAxes& moving() const { return totals[0].moving; }
  [[nodiscard]] Size length() const { return shape()[inner_axis(shape())]; }
  [[nodiscard]] Size lines() const { return shape()[other(inner_axis(shape()))]; }

  /// Declares `tensors`, with `rows` in place of `count`.
  void declare(Staging& staging, Size rows);
};

void add_up(Staging& staging, const Program& traced, const Partials& partials);

}  // namespace pto::jit
