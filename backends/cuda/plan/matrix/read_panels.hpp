#pragma once

#include "jit/ir/program.hpp"

namespace pto::jit::cuda {

enum class ReadAhead : std::uint8_t { BlocksAndLines, Blocks };

/// Makes panels of the tiles that a loop loads to compute a factor from, and of the single rows
/// and columns that it loads beside its products, so that they too are fetched some trips ahead.
/// Each sweep then has a ReadPanel for its Load.
Program read_through_panels(const Program& planned, ReadAhead wanted);

}  // namespace pto::jit::cuda
