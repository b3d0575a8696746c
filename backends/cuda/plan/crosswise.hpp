#pragma once

#include "jit/ir/program.hpp"

namespace pto::jit::cuda {

/// A fixed tile whose columns are contiguous in its tensor moves as its transpose, and is turned in
/// scratch memory. A warp then touches whole cache lines.
Program turn_crosswise_accesses(const Program& lowered);

/// A load of one line of a crosswise input, if the program has any. The neighbouring groups of a
/// warp then share each sector of memory, so that a group has only a few threads.
Value find_crosswise_line(const Program& program);

/// Whether each iteration of a traced kernel takes the line beside the last one's, of every
/// crosswise input, and there are enough of them.
bool steps_across_lines(const Program& traced);

}  // namespace pto::jit::cuda
