#pragma once

#include <map>
#include <vector>

#include "jit/ir/program.hpp"

namespace pto::jit::cuda {

using RegionOrders = std::map<const Region*, std::vector<Value>>;

/// The nodes of the body and of each heavy loop or branch, with every pure scalar as late and as
/// deep among them as its users allow. Left where they were hoisted to, thousands of offsets and
/// conditions would have to pass from the first stretches to the others through memory.
RegionOrders order_scalars_late(const Program& planned);

}  // namespace pto::jit::cuda
