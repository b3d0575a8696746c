#pragma once

#include "backends/cuda/target.hpp"
#include "jit/explain/notes.hpp"

namespace pto::jit::cuda {

/// Compiles a traced and specialised program, and says what was chosen.
Notes explain(const Program& traced, const Target& target, const KernelOptions& options);

}  // namespace pto::jit::cuda
