#pragma once

#include <cstdint>
#include <string>

namespace pto::jit::cuda {

inline constexpr int kWarp = 32;
inline constexpr int kVectorBytes = 16;
inline constexpr int kOldestComputeCapability = 80;
/// The largest cluster that any GPU with clusters schedules, however it is partitioned.
inline constexpr int kPortableCluster = 8;

/// What generated code depends on in a GPU.
struct Target {
  int compute_capability = 90;
  std::int64_t shared_bytes = 0;  ///< The most that one block may have.
  int largest_cluster = 1;

  /// A whole chip of this kind, for when there is none to ask.
  static Target of_chip(int compute_capability);

  /// Whether code may use wgmma and the copy engine. PTO_CUDA_ISA=sm_80 forgoes them.
  [[nodiscard]] bool has_hopper_units() const;

  /// Hopper's own instructions need its "a" target.
  [[nodiscard]] std::string architecture() const {
    return "sm_" + std::to_string(compute_capability) + (compute_capability == 90 ? "a" : "");
  }
};

}  // namespace pto::jit::cuda
