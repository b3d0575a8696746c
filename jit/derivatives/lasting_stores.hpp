// Reverse mode on a kernel needs every input to stay as it was, and every store to last.
#pragma once

#include "jit/derivatives/activity.hpp"

namespace pto::jit {

/// Refuses a kernel of which that cannot be proved. Only a scatter of a few indices may repeat one.
void require_lasting_stores(const Program& expanded, const Activity& activity);

/// The offsets of a store that are tiles of indices.
std::vector<Value> indices_of(const Program& expanded, Value store);

}  // namespace pto::jit
