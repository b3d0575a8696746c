// A kernel that takes a tensor one line at a time, across the axis that is contiguous, uses one
// element of each cache line. A stage that copies the tensor in square tiles first uses them all.
#pragma once

#include <cstdint>
#include <vector>

#include <pto/host/layout.hpp>

#include "jit/ir/host_value.hpp"

namespace pto::jit {

/// The side of those tiles.
inline constexpr std::int64_t kCopiedSide = 64;

/// How a traced kernel reads each of its inputs.
class LineReads {
 public:
  explicit LineReads(const Program& traced);

  /// The contiguous axis of an argument that is worth copying in this launch, and else -1.
  [[nodiscard]] int transposed_axis(int position, const detail::Layout& tensor,
                                    const std::int64_t* words) const;

  /// The axis that all of an input's lines run along.
  [[nodiscard]] int line_axis(int position) const { return inputs_[position]->axis; }

 private:
  struct Input {
    int axis;
    HostValue elements;  ///< How many a launch reads.
  };

  std::vector<std::optional<Input>> inputs_;
};

}  // namespace pto::jit
