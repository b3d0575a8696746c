#pragma once

#include "jit/stages/staging.hpp"

namespace pto::jit {

/// A kernel with no grid would run on one core. If it is straight-line code on a tile of more than
/// `fewest_elements`, this gives programs to run in turn instead, whose grids share out that tile's
/// rows. A reduction down the columns becomes a GridReduce, and what needs its result goes to a
/// later program. Empty for any other kernel.
std::vector<Program> spread_rows(Staging& staging, const Program& traced,
                                 std::int64_t fewest_elements);

}  // namespace pto::jit
