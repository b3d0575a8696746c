#pragma once

#include "jit/passes/passes.hpp"

namespace pto::jit {

/// The last steps of `lower`, which regroup sums and exponentials so that rows take fewer passes.
/// Exponentials, quotients, reductions and derivatives must be in 32 bits or more.
Program apply_algebra(const Program& widened, const Observer& observer);

}  // namespace pto::jit
