#pragma once

#include <cstdint>

#include "jit/ir/program.hpp"

namespace pto::jit {

/// A gather from a loaded row or column usually reads the tensor again. Here one of up to
/// `longest_held_line` elements goes through scratch memory, like any other tile.
Program lower_regions(const Program& program, std::int64_t longest_held_line);

}  // namespace pto::jit
