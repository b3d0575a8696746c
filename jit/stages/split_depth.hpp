// A product with too few tiles to fill the device has its loop cut into shares. One stage sums each
// share of each tile, and the next adds the shares in order and does the rest of the kernel.
#pragma once

#include "jit/stages/staging.hpp"
#include "jit/stages/striping.hpp"

namespace pto::jit {

/// Adds those two stages, and the kernel as it is for launches with tiles enough. False, with
/// nothing added, unless the grid starts with a loop that only adds up products.
bool add_split_depth(Staging& staging, const Program& traced, const Striping& striping);

}  // namespace pto::jit
