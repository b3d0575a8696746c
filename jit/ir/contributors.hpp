#pragma once

#include <vector>

#include "jit/ir/program.hpp"

namespace pto::jit {

/// The `roots`, and every node that they depend on: through operands, loops, branches and memory.
NodeMap<bool> find_contributors(const Program& program, std::vector<Value> roots);

}  // namespace pto::jit
