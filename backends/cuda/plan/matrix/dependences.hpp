// What a product in flight must not be overtaken by.
#pragma once

#include <set>

#include "jit/ir/program.hpp"

namespace pto::jit::cuda {

/// The variables that a product reads or writes.
std::set<int> variables_of(Value product);
/// Whether anything in `node` reads or writes one of `variables`.
bool touches(Value node, const std::set<int>& variables);

}  // namespace pto::jit::cuda
