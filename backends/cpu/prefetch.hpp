#pragma once

#include "backends/cpu/machine.hpp"
#include "jit/ir/program.hpp"

namespace pto::jit::cpu {

/// A kernel that sweeps a row several times would leave memory idle in all sweeps but the first.
/// This makes the later ones fetch what is needed next.
Program add_prefetches(const Program& planned, const Machine& machine);

}  // namespace pto::jit::cpu
