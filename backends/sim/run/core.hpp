#pragma once

#include <cstdint>

#include "backends/sim/run/clock.hpp"

namespace pto::jit::sim {

/// Runs a stream on each core that has work, one after another, and adds what they did to
/// `activity`. Throws an Error for a failed check or a broken rule of the machine.
void execute(const Stream& stream, const Machine& machine, const std::int64_t* words,
             Activity& activity);

}  // namespace pto::jit::sim
