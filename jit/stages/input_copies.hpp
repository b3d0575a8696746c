// Stages that copy the inputs that line_reads.hpp and factor_reads.hpp pick.
#pragma once

#include <optional>

#include "jit/stages/staging.hpp"

namespace pto::jit {

/// Adds a stage that copies each input whose `line_axis` is set, and gives a program that reads the
/// copies. Nothing if there is no such input.
std::optional<Program> copy_inputs(Staging& staging, const Program& traced);

}  // namespace pto::jit
