// The Scan primitive, on tiles that are valid everywhere. jit/ir/scan.hpp has its meaning.
#pragma once

#include "jit/composites/term.hpp"

namespace pto::detail::compose {

using Terms = std::vector<Term>;

Term formal(DType dtype, std::size_t position);
Terms scanned(const Terms& tiles, const Terms& results, Axis axis, const Term& count,
              bool reversed);
/// The scan of one tile by one operation.
Term running(Op combiner, const Term& tile, Axis axis, const Term& count, bool reversed = false);

}  // namespace pto::detail::compose
