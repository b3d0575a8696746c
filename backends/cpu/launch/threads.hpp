// The threads of the `cpu` device. They are OpenMP's, which a host application such as PyTorch then
// shares.
#pragma once

#include <cstdint>

#include "backends/cpu/entry.hpp"

namespace pto::jit::cpu {

int thread_count();

/// A `pto_launch_spread`. A thread takes the same numbers in every call with one count, and so
/// finds its segments in its own cache.
void spread_over_threads(pto_launch_segment segment, void* captures, std::int64_t count);

/// Calls `body(number)` for each number below `count`, in the same way.
template <class Body>
void on_threads(std::int64_t count, Body body) {
  spread_over_threads(
      [](void* erased, std::int64_t number) { (*static_cast<Body*>(erased))(number); }, &body,
      count);
}

/// Kept from launch to launch, until the thread ends.
pto_launch_scratch& own_scratch();

}  // namespace pto::jit::cpu
