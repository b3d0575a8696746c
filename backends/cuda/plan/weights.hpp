// Estimates of what code costs to compile, in which a simple operation weighs one. NVRTC takes far
// more than linear time over one function, so a huge kernel is divided into *stretches*.
#pragma once

#include <span>

#include "jit/ir/program.hpp"

namespace pto::jit::cuda {

/// The most that one function of a huge kernel should weigh.
inline constexpr int kStretchWeight = 256;

/// With everything inside them.
int weight_of(std::span<const Value> nodes);
int weight_of(Value node);

/// What a node of a sweep adds outside the loop over lanes, to move packs or merge partial results.
int traffic_of(Value node);

bool is_huge(const Program& planned, int copies = 1);

/// Whether a region of a huge kernel needs more than one function.
inline bool is_heavy(const Region& region) { return weight_of(region.nodes) > kStretchWeight; }

}  // namespace pto::jit::cuda
