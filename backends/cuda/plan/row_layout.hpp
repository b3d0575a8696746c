// How many threads and blocks take a row, in a kernel whose tiles all have one.
#pragma once

#include "backends/cuda/plan/layout.hpp"

namespace pto::jit::cuda {

/// Chooses the threads, blocks and link for the longest extent, `cols`, whose packs are chosen.
void spread_row(Layout& layout, const Program& planned, const Target& target, Size cols);

}  // namespace pto::jit::cuda
