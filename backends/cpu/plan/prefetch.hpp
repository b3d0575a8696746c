#pragma once

#include "jit/ir/program.hpp"

namespace pto::jit::cpu {

/// In a tile of several rows, a longer one runs on for long enough that a fetch within it serves.
inline constexpr std::int64_t kLongestTallRow = 2048;

/// A kernel that sweeps a row several times leaves memory idle in the sweeps that find the row in
/// the cache. This has them fetch the row's outputs and the next grid iteration's first input.
/// A tile of several short rows fetches the next trip's.
Program add_prefetches(const Program& planned, std::int64_t longest_row);

}  // namespace pto::jit::cpu
