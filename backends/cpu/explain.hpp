#pragma once

#include "backends/cpu/machine.hpp"
#include "jit/explain/notes.hpp"

namespace pto::jit::cpu {

/// Plans a traced and specialised program, and says what was chosen.
Notes explain(const Machine& machine, const Program& traced, const KernelOptions& options);

}  // namespace pto::jit::cpu
