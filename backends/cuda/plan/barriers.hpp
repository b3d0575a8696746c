#pragma once

#include "backends/cuda/plan/layout.hpp"

namespace pto::jit::cuda {

/// Puts a Barrier wherever one thread of a group may touch memory that another has just touched,
/// and one of the two writes.
Program insert_barriers(const Program& planned, const Layout& layout);

}  // namespace pto::jit::cuda
