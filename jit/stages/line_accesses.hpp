// A kernel that moves a tensor one line at a time, across the axis that is contiguous, uses one
// element of each cache line. A stage that copies the tensor in square tiles uses them all.
#pragma once

#include <cstdint>
#include <vector>

#include <pto/host/layout.hpp>

#include "jit/ir/host_value.hpp"

namespace pto::jit {

/// The side of those tiles.
inline constexpr std::int64_t kCopiedSide = 64;

/// How a traced kernel reads each of its inputs, and writes each of its outputs.
class LineAccesses {
 public:
  explicit LineAccesses(const Program& traced);

  /// The contiguous axis of an argument that is worth copying in this launch, and else -1.
  [[nodiscard]] int transposed_axis(int position, const detail::Layout& tensor,
                                    const std::int64_t* words) const;

  /// The axis that all of a tensor's lines run along.
  [[nodiscard]] int line_axis(int position) const { return tensors_[position]->axis; }

 private:
  struct Lines {
    int axis;
    HostValue elements;  ///< How many a launch moves.
  };

  std::vector<std::optional<Lines>> tensors_;
};

}  // namespace pto::jit
