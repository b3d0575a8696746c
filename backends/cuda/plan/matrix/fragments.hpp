// Which products the tensor cores take, and how their sums are shared out among warps.
#pragma once

#include <set>

#include "backends/cuda/target.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit::cuda {

inline constexpr int kWarpgroupWarps = 4;
/// A warp has this many rows of a sum at a time, and extents are padded to multiples of it.
inline constexpr int kFragment = 16;
/// The depth of one instruction.
inline constexpr int kStepBytes = 32;

/// The others are multiplied by ordinary arithmetic.
MatrixUnit tensor_cores(const KernelOptions& options);

/// Each warp has whole rows, so a row reduction takes two shuffles, and a sum can become the next
/// product's left factor where it is.
struct Fragments {
  int warps = 0;                    ///< Zero for a kernel without products.
  int registers = 0;                ///< That each thread needs for sums and left factors.
  PerAxis<std::set<Size>> extents;  ///< Those that have the instructions' layout.
  std::set<int> shared_factors;     ///< Variables that are panels in shared memory.

  [[nodiscard]] std::int64_t padded_rows(Size rows) const {
    return round_up(rows.number, std::int64_t{kFragment} * warps);
  }
};

Fragments choose_fragments(const Program& planned, const Target& target,
                           const KernelOptions& options);

}  // namespace pto::jit::cuda
