// The function that a compiled CPU kernel exports.
#pragma once

#include <cstdint>

#include "jit/ir/faults.hpp"

namespace pto::jit::cpu {

inline constexpr const char* kEntryName = "pto_kernel";

inline constexpr std::int64_t kFinished = 0;
inline constexpr std::int64_t kFaulted = -1;

using Segment = void (*)(void* captures, std::int64_t number);
/// Calls `segment` with each number below `count`, in any order and on any threads.
using Spread = void (*)(Segment segment, void* captures, std::int64_t count);

/// Runs share `part` of `parts` equal shares of the grid. Returns kFinished, kFaulted, or, before
/// doing anything, the bytes of scratch it needs if it was given fewer.
using Entry = std::int64_t (*)(const std::int64_t* words, void* scratch, std::int64_t scratch_bytes,
                               std::int64_t part, std::int64_t parts, Fault* fault, Spread spread);

}  // namespace pto::jit::cpu
