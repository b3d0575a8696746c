// A sweep over a long row runs in segments, which threads can share when the grid is too small to
// occupy them. The division depends only on the row's length, and so does the rounding.
#pragma once

#include <cstdint>

#include "jit/ir/program.hpp"

namespace pto::jit::cpu {

inline constexpr int kLongestUndivided = 1 << 16;
inline constexpr std::int64_t kSegmentElements = 1 << 15;

bool has_segments(const Program& planned, Value sweep);

}  // namespace pto::jit::cpu
