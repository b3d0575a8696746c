#pragma once

#include "jit/stages/staging.hpp"

namespace pto::jit {

/// Adds the stages of a program with GridReduce nodes. In the first, each iteration of the grid
/// runs a stripe of the old iterations and stores its own totals. The division depends only on the
/// sizes and on `striping`, and so does the rounding.
void add_striped(Staging& staging, const Program& traced, const Striping& striping);

}  // namespace pto::jit
