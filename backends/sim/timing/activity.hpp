#pragma once

#include <map>
#include <vector>

#include "backends/sim/timing/memory_system.hpp"

namespace pto::jit::sim {

/// What the cores of one launch did, added up.
struct Activity {
  double cycles = 0;       ///< Of the whole launch.
  double core_cycles = 0;  ///< Of all cores.
  int cores = 0;
  PerPipe<double> busy = {};
  std::map<std::pair<Space, Space>, std::int64_t> bytes;
  MemoryUse memory;
  std::vector<pto::sim::Event> events;  ///< By core, and then by time.
};

}  // namespace pto::jit::sim
