#pragma once

#include "backends/sim/timing/activity.hpp"
#include "backends/sim/timing/journal.hpp"

namespace pto::jit::sim {

/// Times a launch, with all of its cores running at once.
Activity replay(const Journal& journal, const Machine& machine, bool keeps_events);

}  // namespace pto::jit::sim
