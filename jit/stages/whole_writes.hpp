// Proves that a launch overwrites all of an output, so that a temporary can stand in for it.
#pragma once

#include <vector>

#include "jit/ir/program.hpp"

namespace pto::jit {

/// Those of the `outputs` that the kernel never reads, and of which each iteration is sure to store
/// one whole line, until all are stored. Only a check before the grid can prevent that.
std::vector<int> find_written_whole(const Program& traced, std::vector<int> outputs);

}  // namespace pto::jit
