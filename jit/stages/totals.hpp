// The places that a kernel's GridReduce nodes write, and the rules that keep those apart.
#pragma once

#include <set>
#include <vector>

#include "jit/stages/staging.hpp"

namespace pto::jit {

/// The grid's counters, by their positions.
using GridAxes = std::set<int>;

struct Total {
  std::vector<Value> nodes;  ///< All that add to this place. The first stands for them.
  GridAxes moving;           ///< Those along which it is one total for each iteration.

  [[nodiscard]] Value node() const { return nodes[0]; }
  /// The start of the total, in the type that it is computed in.
  [[nodiscard]] Term identity() const;
  /// Its offsets in its tensor, for the counters in `copies`.
  [[nodiscard]] std::vector<Term> offsets(Copies& copies) const;
};

/// Whether the offsets of a traced store move with the grid in a way that a total's may.
bool moves_like_a_total(Value store);

/// Leaves out those for absent tensors. Throws if one breaks a rule.
std::vector<Total> find_totals(const Program& traced, Value grid);

/// Adds the checks that no two totals, and no two places of one, meet on an element.
void check_apart(const std::vector<Total>& totals, Value grid);

/// For a grid's counter whose bounds depend on the launch's arguments alone.
std::optional<Term> trips_of(Value counter);

/// Visits each node with how often a launch may run it, where the host can tell.
void walk_with_runs(const Region& region, const std::optional<Term>& runs,
                    const std::function<void(Value, const std::optional<Term>&)>& visit);

/// Numbers the iterations along `axes` in row-major order, for the counters in `copies`.
Term ordinal_among(Value grid, const GridAxes& axes, const Copies& copies);
Term count_among(Value grid, const GridAxes& axes);
GridAxes all_axes_of(Value grid);

}  // namespace pto::jit
