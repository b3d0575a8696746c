#pragma once

#include "jit/ir/program.hpp"

namespace pto::jit {

/// The values whose last bit could change a result altogether, by way of a comparison or a rounding
/// that the user wrote. No pass may compute one of those in a way that rounds differently.
NodeMap<bool> find_decisive(const Program& program);

}  // namespace pto::jit
