// The `cuda` device: CUDA C++ compiled by NVRTC. The driver and NVRTC are loaded on first use.
#pragma once

#include <string>

#include "jit/explain/explainer.hpp"
#include "jit/export/target.hpp"

namespace pto::jit::cuda {

/// Throws an Error that says what is missing.
Backend& backend(int ordinal);

/// What launches on a GPU are sorted into classes by.
Sensitivity sensitivity();
bool reads_in_place(const Program& traced);

/// About twice the elements that a large GPU has room to hold at once keep it busy.
inline constexpr Striping kStriping = {.busy_elements = 1 << 22,
                                       .worthwhile_iterations = 8,
                                       .interleaves = true,
                                       .lone_elements = 1 << 14,
                                       .unreduced_elements = 1 << 13,
                                       .spread_elements = 1 << 13,
                                       .repeated_elements = 32,
                                       .depths = {.trip_bytes = 48 << 10, .sum_bytes = 128 << 10},
                                       .streams = {.tile_bytes = 176 << 10,
                                                   .factor_bytes = 64 << 10,
                                                   .least_lines = 128,
                                                   .widest_of_wide_types = 64,
                                                   .wants_scalar_checks = true},
                                       .product_workers = 132,
                                       .least_share_bytes = 384 << 10,
                                       .reads_in_place = &reads_in_place};

/// Only on Hopper do warps hand their registers to others. Elsewhere shared memory may be 99 KB.
constexpr Striping striping_for(int compute_capability) {
  Striping striping = kStriping;
  if (compute_capability != 90) {
    striping.depths.sum_bytes = 64 << 10;
    striping.streams.tile_bytes = 112 << 10;
    striping.streams.factor_bytes = 32 << 10;
  }
  return striping;
}

// `name` is such as "sm_90". These need NVRTC, but no GPU.
Explainer explainer(std::string_view name);
ExportTarget export_target(std::string_view name);

}  // namespace pto::jit::cuda
