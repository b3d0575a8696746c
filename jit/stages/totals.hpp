// The places that a kernel's GridReduce nodes write, and the rules that keep those apart.
#pragma once

#include <vector>

#include "jit/stages/iterations.hpp"

namespace pto::jit {

struct Total {
  std::vector<Value> nodes;  ///< All that add to this place. The first stands for them.
  GridAxes moving;           ///< Those along which it is one total for each iteration.

  [[nodiscard]] Value node() const { return nodes[0]; }
  /// The start of the total, in the type that it is computed in.
  [[nodiscard]] Term identity() const;
  /// Its offsets in its tensor, for the counters in `copies`.
  [[nodiscard]] std::vector<Term> offsets(Copies& copies) const;
};

/// Those of a traced store, or of a total or deposit.
std::span<const Value> offsets_of(Value node);
/// How many elements of the tensor's `axis` its tile covers.
Term extent_along(Value node, int axis);

/// Whether the offsets of a traced store move with the grid in a way that a total's may.
bool moves_like_a_total(Value store);

/// Leaves out those for absent tensors. Throws if one breaks a rule.
std::vector<Total> find_totals(const Program& traced, Value grid);

/// Adds the checks that no two totals, and no two places of one, meet on an element.
void check_apart(const std::vector<Total>& totals, Value grid);

}  // namespace pto::jit
