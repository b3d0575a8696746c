// Finds an extent along which the arguments of several launches can be joined for one.
#pragma once

#include <optional>
#include <string>

#include "jit/ir/program.hpp"

namespace pto_tile {

/// A Dim that is the first axis of every output, and of any input that has it. Each slice along it
/// is computed from the same slice of those inputs, whatever its position and their number.
std::optional<std::string> independent_dim(const pto::jit::Program& traced);

}  // namespace pto_tile
