#pragma once

#include <string_view>

#include "jit/ir/program.hpp"

namespace pto::jit {

/// Throws an internal error, naming `pass`, unless every value is defined before its uses and
/// every node is a known operation, well typed.
void verify(const Program& program, std::string_view pass);

}  // namespace pto::jit
