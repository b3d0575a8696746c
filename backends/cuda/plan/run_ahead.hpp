// Which loads run some trips ahead of their loop; see device/ahead.cuh.
#pragma once

#include "backends/cuda/plan/layout.hpp"

namespace pto::jit::cuda {

/// Whether an innermost loop has loads whose addresses follow from its counter alone.
bool runs_loads_ahead(const Program& planned);

/// What a later trip must compute for those loads, in order: the loads, the scalars behind them,
/// and the checks that guard them.
std::vector<Value> steps_ahead(const Program& planned, const Layout& layout, Value loop);

/// Fills in `staged` and `stage_bytes`, once everything else has its place in shared memory.
void stage_loads(Layout& layout, const Program& planned, std::int64_t shared_limit);

}  // namespace pto::jit::cuda
