// The `sim` devices: each lowers a kernel for a vector/cube machine, and simulates the result.
#pragma once

#include <string_view>

#include "jit/runtime/backend.hpp"

namespace pto::jit::sim {

inline constexpr std::string_view kDefaultMachine = "a2a3";

/// `machine` is a built-in one's name or the path of a description, which is read once.
Backend& backend(std::string_view machine);

}  // namespace pto::jit::sim
