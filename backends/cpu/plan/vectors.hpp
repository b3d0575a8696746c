// How a sweep is cut into vectors.
#pragma once

#include "backends/cpu/machine.hpp"
#include "jit/ir/program.hpp"

namespace pto::jit::cpu {

/// Past this length a lane adds so many terms that FP32 partial sums would lose digits.
inline constexpr int kLongestFloatSum = 8192;

/// The elements in one register, of the sweep's widest type.
int register_lanes(const Machine& machine, Value sweep);

/// How many such registers its main loop takes at a time.
int registers_per_trip(const Program& planned, Value sweep, int lanes);

}  // namespace pto::jit::cpu
