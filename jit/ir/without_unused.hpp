#pragma once

#include <functional>

#include "jit/ir/program.hpp"

namespace pto::jit {

/// Without the nodes that `may_go` and that nothing else needs. Their checks go with them.
Program without_unused(const Program& traced, const std::function<bool(Value)>& may_go);

}  // namespace pto::jit
