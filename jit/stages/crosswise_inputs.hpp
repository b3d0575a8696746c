// A kernel that takes a tensor one line at a time, across the axis that is contiguous, uses one
// element of each cache line. A stage that copies the tensor in square tiles first uses them all.
// The same stage copies the factors that factor_reads.hpp picks.
#pragma once

#include <cstdint>
#include <vector>

#include <pto/host/layout.hpp>

#include "jit/runtime/launch/host_value.hpp"
#include "jit/stages/staging.hpp"

namespace pto::jit {

/// How a traced kernel reads each of its inputs.
class LineReads {
 public:
  explicit LineReads(const Program& traced);

  /// The contiguous axis of an argument that is worth copying in this launch, and else -1.
  [[nodiscard]] int crosswise_axis(int position, const detail::Layout& tensor,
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

/// Adds a stage that copies each input whose `line_axis` is set, and gives a program that reads the
/// copies. Nothing if there is no such input.
std::optional<Program> copy_crosswise_inputs(Staging& staging, const Program& traced);

}  // namespace pto::jit
