#pragma once

#include "backends/cuda/emit/writer.hpp"

namespace pto::jit::cuda {

/// Defines `Instruction<id>` for an Accumulate, as device/wgmma.cuh calls it.
void define_wgmma(Writer& out, Value product);

}  // namespace pto::jit::cuda
