// Finding and sorting elements by comparing whole tiles. The order is descending, with NaN first,
// and the lower index first among equals.
#pragma once

#include <optional>

#include "jit/composites/ragged.hpp"

namespace pto::detail::compose {

struct Entries {
  Term values, indices;
};

/// For a tile of at most 32 bits: INT32 numbers that rise as its elements go on in the order of
/// `extreme`, from NaN on. Both zeros have one rank.
Term rank_of(const Term& tile, Op extreme = Op::Max);

// Each gives what an ArgExtreme does. The second takes one reduction of 64 bits in place of two
// narrower ones, and a tile of at most 32 bits.
Term locate_by_value(Op extreme, Axis axis, const Term& tile, const Term& count);
Term locate_by_rank(Op extreme, Axis axis, const Term& tile, const Term& count);

/// Sorts the first `count` columns, in runs of `run` if that is given. The elements of `rider`
/// move with them.
Entries sort_runs(const Entries& unsorted, const Term& count, const std::optional<Term>& run,
                  const Carried* rider = nullptr);

// Each gives what a Sort of `shape` does. For each result, the first takes two reductions, and the
// second one of 64 bits.
Entries select_by_value(const Term& tile, const Term& count, const Shape& shape);
Entries select_by_rank(const Term& tile, const Term& count, const Shape& shape);
Entries sort_first(const Term& tile, const Term& count, const Shape& shape);

}  // namespace pto::detail::compose
