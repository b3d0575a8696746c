// How long a kernel's rows may be before the caches no longer help with them.
#pragma once

#include "backends/cpu/machine.hpp"
#include "jit/ir/program.hpp"

namespace pto::jit::cpu {

/// The largest vocabularies have about this many words.
inline constexpr int kLongestHeld = 1 << 18;

struct RowLimits {
  /// Up to here the inputs and held values stay in a core's cache, with the next row's inputs.
  std::int64_t cached;
  /// Up to here, holding an exponential is cheaper than computing it again.
  std::int64_t held;
};

RowLimits find_row_limits(const Program& lowered, const Machine& machine);

}  // namespace pto::jit::cpu
