// Fresh pages cost as much to clear as a kernel takes to fill them, so the last large block of
// temporary memory is kept for the next launch. The system may take its pages back in between.
#pragma once

#include <cstddef>
#include <memory>

namespace pto::jit::cpu {

/// Null if there is not enough memory.
std::shared_ptr<void> borrow_large_block(std::size_t bytes);

}  // namespace pto::jit::cpu
