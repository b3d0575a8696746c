#pragma once

#include "jit/ir/program.hpp"

namespace pto::jit {

/// Replaces the reads and writes of variables by values, carried through loops and out of branches.
Program build_ssa(const Program& recorded);

}  // namespace pto::jit
