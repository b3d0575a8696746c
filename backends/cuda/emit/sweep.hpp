#pragma once

#include <set>

#include "backends/cuda/emit/stretches.hpp"

namespace pto::jit::cuda {

/// A sweep first issues all its loads, so that they overlap, then computes pack by pack.
/// `peeled` holds the extents whose head an enclosing region has fixed, and gains this sweep's.
void emit_sweep(Writer& out, Stretches& stretches, Value sweep, std::set<Size>& peeled);

/// In a kernel whose body is divided, a head outlasts the stretch that fixes it.
void declare_heads(Writer& out);

}  // namespace pto::jit::cuda
