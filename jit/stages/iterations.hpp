// Counts and numbers the iterations of grids and loops, from the arguments of a launch.
#pragma once

#include <set>

#include "jit/stages/staging.hpp"

namespace pto::jit {

/// The grid's counters, by their positions.
using GridAxes = std::set<int>;

inline const std::vector<Value>& counters_of(Value grid) { return grid->regions[0].parameters; }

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
