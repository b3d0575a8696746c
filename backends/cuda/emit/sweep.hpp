#pragma once

#include <set>

#include "backends/cuda/emit/writer.hpp"

namespace pto::jit::cuda {

/// A sweep first issues all its loads, so that they overlap, then computes pack by pack.
/// `peeled` holds the extents whose head an enclosing region has fixed, and gains this sweep's.
void emit_sweep(Writer& out, Value sweep, std::set<Size>& peeled);

}  // namespace pto::jit::cuda
