// How a sweep is cut into vectors.
#pragma once

#include <set>

#include "backends/cpu/machine.hpp"
#include "jit/ir/program.hpp"

namespace pto::jit::cpu {

/// Past this length a lane adds so many terms that FP32 partial sums would lose digits.
inline constexpr int kLongestFloatSum = 8192;

/// The elements in one register, of the sweep's widest type.
int register_lanes(const Machine& machine, Value sweep);

/// Whether a load runs across memory, in a tile that is best transposed in registers before its
/// sweep.
bool is_transposed_first(const Machine& machine, Value node);

/// This many neighbours can share a value, as they do a block of random bits.
inline constexpr int kSharingLanes = 4;

/// The element-wise nodes of a sweep that are the same for each such group of positions, because
/// they depend on the position only without its low bits. Empty if they are too few to matter.
std::set<Value> find_shared_by_lanes(Value sweep);

/// How many registers of `register_lanes` a sweep's main loop takes at a time.
int registers_per_trip(const Machine& machine, const Program& planned, Value sweep);

}  // namespace pto::jit::cpu
