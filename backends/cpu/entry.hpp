// entry.h, for C++.
#pragma once

#include <cstdint>
#include <cstdlib>

#include "backends/cpu/entry.h"
#include "jit/ir/faults.hpp"

namespace pto::jit::cpu {

inline constexpr const char* kEntryName = "pto_kernel";
inline constexpr std::int64_t kFinished = pto_launch_finished;
inline constexpr std::int64_t kFaulted = pto_launch_faulted;

using Entry = pto_launch_entry*;

}  // namespace pto::jit::cpu
