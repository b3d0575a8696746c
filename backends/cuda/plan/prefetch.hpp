#pragma once

#include "jit/ir/program.hpp"

namespace pto::jit::cuda {

/// A group that loops over rows would leave memory idle while it reduces one, so each load of a row
/// also asks the second-level cache for the next trip's.
Program add_prefetches(const Program& planned);

}  // namespace pto::jit::cuda
