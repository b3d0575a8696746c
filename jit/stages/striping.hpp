#pragma once

#include <cstdint>
#include <limits>

#include "jit/products/loop_limits.hpp"
#include "jit/support.hpp"

namespace pto::jit {

struct Program;

/// How a device wants totals over the grid, and products, divided. A stripe is a series of
/// iterations that one worker adds up in order. The defaults give each iteration a stripe of its
/// own.
struct Striping {
  std::int64_t most_stripes = kLargestSpan;
  /// Tiles of this many elements in all keep the device busy.
  std::int64_t busy_elements = kLargestSpan;
  /// A stripe is worth the storing of a total as large as its tiles once it has this many
  /// iterations.
  std::int64_t worthwhile_iterations = 1;
  /// Stripes that run side by side are fastest when they are in the same part of memory.
  bool interleaves = false;
  /// An iteration with a tile this large is a stripe of its own, if its totals are small.
  std::int64_t lone_elements = std::numeric_limits<std::int64_t>::max();
  /// A stripe adds up whole tiles of up to this many elements, and reduces only their sum.
  std::int64_t unreduced_elements = 0;
  /// A kernel with no grid is given one if a tile may have more than this many elements.
  std::int64_t spread_elements = std::numeric_limits<std::int64_t>::max();
  /// Before a grid, each worker reduces a tile of up to this many elements for itself.
  std::int64_t repeated_elements = std::numeric_limits<std::int64_t>::max();
  DepthLimits depths = {};
  StreamLimits streams = {};
  /// This many large tiles of a product keep the device busy. With zero, no product is divided.
  std::int64_t product_workers = 0;
  /// A share of a product's depth is worth its partial sums once its factors have this many bytes.
  std::int64_t least_share_bytes = 1;
  /// Whether a kernel reads its transposed inputs faster where they lie than from copies.
  bool (*reads_in_place)(const Program& traced) = nullptr;
};

}  // namespace pto::jit
