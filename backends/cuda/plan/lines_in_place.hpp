// Reading the rows of a transposed input where they lie.
#pragma once

#include "jit/ir/program.hpp"

namespace pto::jit::cuda {

/// A load of one line of a transposed input, if the program has any. The neighbouring groups of a
/// warp then share each sector of memory, so that a group has only a few threads.
Value find_transposed_line(const Program& program);

/// Whether each iteration of a traced kernel takes the line beside the last one's, of every
/// transposed input, and there are enough of them.
bool steps_across_lines(const Program& traced);

}  // namespace pto::jit::cuda
