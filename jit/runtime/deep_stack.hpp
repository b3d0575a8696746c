#pragma once

#include <cstddef>
#include <functional>

namespace pto::jit {

/// What is left of the calling thread's own stack. Zero if the caller is on another.
std::size_t stack_room();

/// Runs `work` on a new stack of `bytes`, which costs memory only where it is touched. It stays on
/// this thread: another could wait for ever for a lock that the caller holds, such as the loader's.
void run_on_deep_stack(std::size_t bytes, const std::function<void()>& work);

}  // namespace pto::jit
