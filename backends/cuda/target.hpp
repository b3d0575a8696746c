#pragma once

#include <cstdint>
#include <string>

#include <pto/host/device.hpp>

namespace pto::jit::cuda {

inline constexpr int kWarp = 32;
inline constexpr int kVectorBytes = 16;
inline constexpr int kOldestComputeCapability = 80;
/// The largest cluster that any GPU with clusters schedules, however it is partitioned.
inline constexpr int kPortableCluster = 8;

inline constexpr int kLargestCluster = 16;
/// Every block of a team has a thread to read the mail of each other block.
inline constexpr int kLargestTeam = 128;

/// What generated code depends on in a GPU.
struct Target {
  int compute_capability = 90;
  std::int64_t shared_bytes = 0;  ///< The most that one block may have.
  int largest_cluster = 1;
  int largest_team = 1;  ///< No more than there are multiprocessors, so all can be resident.
  /// Whether the launcher can start a group for each iteration of any grid that it can count.
  bool launches_whole_grids = true;
  /// Whether the launcher can give a kernel zeroed memory, for its blocks to meet in.
  bool has_mail = true;

  /// A whole chip of this kind, for when there is none to ask.
  static Target of_chip(int compute_capability);

  [[nodiscard]] Device::Traits traits(int multiprocessors) const;

  /// Whether a kernel can start while the one before it drains, and wait for it on the chip.
  [[nodiscard]] bool overlaps_launches() const { return compute_capability >= 90; }

  /// Whether code may use wgmma and TMA. PTO_CUDA_ISA=sm_80 forgoes them.
  [[nodiscard]] bool has_hopper_units() const;

  /// Hopper's own instructions need its "a" target.
  [[nodiscard]] std::string architecture() const {
    return "sm_" + std::to_string(compute_capability) + (compute_capability == 90 ? "a" : "");
  }
};

}  // namespace pto::jit::cuda
