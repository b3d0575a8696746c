// Offsets, limits and the bounds of loops that lie where 32 or 64 bits run out.
#pragma once

#include "tests/fuzz/kernels/author.hpp"

namespace pto::fuzz {

struct Range {
  Value start, stop, step;
  Int most_trips;
};

/// Whether the next index should be a far one. Only kernels of that theme ever draw for it.
bool goes_far(Author& a);

Value far_index(Author& a, bool may_be_negative = true);
/// Runs either way between two far indices, or not at all.
Range far_range(Author& a, Int most_trips);
/// Spreads exactly `trips` trips over most of INT64.
Range spread_range(Author& a, Int trips);
/// The number, from zero, of the trip of a spread range that has this `counter`.
Value trip_of(Author& a, const Range& spread, const Value& counter);

}  // namespace pto::fuzz
