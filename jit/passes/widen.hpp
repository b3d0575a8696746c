#pragma once

#include <functional>

#include "jit/ir/program.hpp"

namespace pto::jit {

/// Like `widen`, but leaves alone each node that the target computes as it is written.
Program widen_except(const Program& program, const std::function<bool(Value node)>& is_native);

}  // namespace pto::jit
