#pragma once

#include "jit/ir/program.hpp"

namespace pto::jit::cuda {

/// A fixed tile whose columns are contiguous in its tensor moves as its transpose, and is turned in
/// scratch memory. A warp then touches whole cache lines.
Program transpose_accesses(const Program& lowered);

}  // namespace pto::jit::cuda
