// The steps of a launch that the tuner takes one at a time.
#pragma once

#include <span>

#include <pto/host/launch.hpp>

#include "jit/ir/program.hpp"

namespace pto::jit {

const Program& traced_program(KernelState& kernel);

/// Compiles what this launch would run, and runs nothing.
void prepare(KernelState& kernel, const Queue& queue, std::span<const detail::Argument> arguments);

}  // namespace pto::jit
