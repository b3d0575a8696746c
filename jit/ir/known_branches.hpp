#pragma once

#include <span>

#include "jit/ir/program.hpp"

namespace pto::jit {

/// Replaces each branch whose condition is known by its arm. `words` says which optional tensors
/// are present. For a recorded or traced program.
Program take_known_branches(const Program& program, std::span<const Facts> words);

}  // namespace pto::jit
