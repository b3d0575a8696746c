#pragma once

#include <cstdint>

#include "jit/ir/program.hpp"

namespace pto::jit::ref {

/// Runs a traced program, one node and one grid iteration at a time.
void interpret(const Program& program, const std::int64_t* words);

}  // namespace pto::jit::ref
