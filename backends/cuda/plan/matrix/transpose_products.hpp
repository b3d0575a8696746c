#pragma once

#include "jit/ir/program.hpp"

namespace pto::jit::cuda {

/// A loop that multiplies a few rows by a computed factor sums the transpose instead. That factor
/// then stays in registers, on the left, and its columns are rows enough for a warpgroup.
Program transpose_products(const Program& traced);

}  // namespace pto::jit::cuda
