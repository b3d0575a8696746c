// Which stretch of the extent can matter to a consumer. A mask that compares row and column indices
// leaves it a constant elsewhere, and trips of nothing but that constant may be skipped.
#pragma once

#include "jit/products/streaming/dependents.hpp"

namespace pto::jit::streaming {

/// The positions from `begin` up to `end`, which may lie outside the extent, or be crossed.
struct Stretch {
  Term begin, end;
};

Stretch hull(const Stretch& a, const Stretch& b);

/// Outside this stretch, each term of a reduction or product changes nothing, or else is NaN.
/// Nothing if no such stretch is known. `outside` gives null for a value that is not yet computed.
std::optional<Stretch> find_visible_stretch(const Consumer& term, const Slicer::Outside& outside);

}  // namespace pto::jit::streaming
