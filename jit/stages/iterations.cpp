#include "jit/stages/iterations.hpp"

#include "jit/ir/trips.hpp"

namespace pto::jit {

std::optional<Term> trips_of(Value counter) {
  Copies fixed;
  std::vector<Value> bounds;
  for (const Value bound : counter->operands) {
    const std::optional<Term> known = recompute(bound, fixed);
    if (!known) return std::nullopt;
    bounds.push_back(known->value());
  }
  return Term::of(trip_count(compose::builder(), bounds[0], bounds[1], bounds[2]));
}

void walk_with_runs(const Region& region, const std::optional<Term>& runs,
                    const std::function<void(Value, const std::optional<Term>&)>& visit) {
  for (const Value node : region.nodes) {
    visit(node, runs);
    for (const Region& inner : node->regions) {
      std::optional<Term> inner_runs = runs;
      for (const Value counter : inner.parameters) {
        if (counter->op != Op::Counter || !inner_runs) continue;
        const std::optional<Term> trips = trips_of(counter);
        inner_runs = trips ? std::optional{*inner_runs * *trips} : std::nullopt;
      }
      walk_with_runs(inner, inner_runs, visit);
    }
  }
}

Term ordinal_among(Value grid, const GridAxes& axes, const Copies& copies) {
  Term ordinal = 0;
  for (const int axis : axes) {
    const Value counter = copies.at(counters_of(grid)[axis]);
    const Value trip =
        trip_count(compose::builder(), counter->operands[0], counter, counter->operands[2]);
    ordinal = (ordinal * *trips_of(counters_of(grid)[axis])) + Term::of(trip);
  }
  return ordinal;
}

GridAxes all_axes_of(Value grid) {
  GridAxes axes;
  for (int axis = 0; axis < std::ssize(counters_of(grid)); ++axis) axes.insert(axis);
  return axes;
}

Term count_among(Value grid, const GridAxes& axes) {
  // Stands in for a count that only the running kernel knows.
  constexpr std::int64_t kUnknownTrips = 4096;
  Term count = 1;
  for (const int axis : axes)
    count = count * trips_of(counters_of(grid)[axis]).value_or(kUnknownTrips);
  return clamp(count, kLargestSpan);
}

}  // namespace pto::jit
