#pragma once

#include <vector>

#include "jit/ir/program.hpp"

namespace pto::jit {

/// Sends each access to the parameter that `storage` names for its own, so that later passes see
/// which ones touch the same memory. Throws if that shows a race with the grid.
Program merge_aliases(const Program& traced, const Declarations& declarations,
                      std::vector<int> storage);

}  // namespace pto::jit
