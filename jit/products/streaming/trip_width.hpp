#pragma once

#include <span>

#include "jit/products/loop_limits.hpp"
#include "jit/products/streaming/dependents.hpp"

namespace pto::jit::streaming {

/// The widest trip that fits `limits`, for a loop of `consumers` whose slicer has been prepared.
Size choose_width(std::span<const Consumer> consumers, const Dependents& tiles,
                  const Slicer& slicer, const StreamLimits& limits);

}  // namespace pto::jit::streaming
