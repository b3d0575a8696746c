// A maximum that is subtracted before an exponential and made good after it leaves a function
// unchanged, so its derivative is a costly way of adding zero. This proves that of a maximum.
#pragma once

#include "jit/derivatives/activity.hpp"

namespace pto::jit {

/// The maxima and minima in `region`, and what is made of them, that could have any other value
/// without changing what the region yields or stores.
std::unordered_set<Value> find_shifts(const Declarations& program, const Region& region,
                                      const Activity& activity);

}  // namespace pto::jit
