// What a device asks of the loops that the compiler writes around products.
#pragma once

#include <cstdint>

namespace pto::jit {

/// What bounds a trip of the loops that stream a product along its rows or columns.
struct StreamLimits {
  /// For the sums that a loop carries, and the products and computed factors of one trip. With
  /// zero, nothing is streamed.
  std::int64_t tile_bytes = 0;
  /// For the factors of one trip that are not kept beside those.
  std::int64_t factor_bytes = 0;
  /// A tile with fewer lines than this takes as much of `tile_bytes` as one with this many.
  std::int64_t least_lines = 1;
  std::int64_t widest = 256;
  /// The same, for a product of factors of more than 16 bits.
  std::int64_t widest_of_wide_types = 256;
  /// Loads run ahead of a loop only if no check of the kernel depends on a tile.
  bool wants_scalar_checks = false;
};

inline constexpr std::int64_t kDeepestTrip = 256;

/// What bounds a trip of the loop over a product's depth.
struct DepthLimits {
  /// For the factors of one trip. With zero, a product sums over a named extent at once.
  std::int64_t trip_bytes = 0;
  /// Products with a common factor share a loop if their sums fit this.
  std::int64_t sum_bytes = 0;
  /// For factors of 16 bits or fewer.
  std::int64_t deepest_of_narrow_types = kDeepestTrip;
};

// These fit every device.
inline constexpr DepthLimits kModestDepths = {.trip_bytes = 16 << 10};
inline constexpr StreamLimits kModestStreams = {.tile_bytes = 24 << 10, .factor_bytes = 32 << 10};

}  // namespace pto::jit
