// Which products keep their sums in the tensor cores' layout, and how those are shared out among
// warps.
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

/// The tensor cores add FP8 products with fewer bits than FP32 has, so they are trusted with only
/// this many steps, and at most this many columns at a time, before the CUDA cores take over.
inline constexpr int kTrustedSteps = 4;
inline constexpr int kWidestPartial = 128;

/// The others become loops over scratch memory.
MatrixUnit panel_products(const Program& traced, const KernelOptions& options);

/// Whether a product of panels is exact FP32, which the tensor cores cannot do.
bool is_exact_fp32(Value product, const KernelOptions& options);

std::int64_t count_steps(Value product);

/// How many columns of an Accumulate by wgmma go through a partial sum at a time; zero if none do.
int partial_columns(Value product);

/// Each warp has whole rows, so a row reduction takes two shuffles, and a sum can become the next
/// product's left factor where it is.
struct Fragments {
  int warps = 0;                         ///< Zero for a kernel without products.
  int registers = 0;                     ///< That each thread needs for sums and left factors.
  PerAxis<std::set<Size>> extents = {};  ///< Those that have the instructions' layout.
  std::set<int> shared_factors = {};     ///< Variables that are panels in shared memory.

  [[nodiscard]] std::int64_t padded_rows(Size rows) const {
    return round_up(rows.number, std::int64_t{kFragment} * warps);
  }
};

Fragments choose_fragments(const Program& planned, const Target& target,
                           const KernelOptions& options);

}  // namespace pto::jit::cuda
