// A GPU's TMA takes only lines that start on 16 bytes, and its fastest products take 8- and
// 32-bit factors only in lines along the sum. A factor that is read often is worth copying for
// them.
#pragma once

#include <optional>
#include <vector>

#include "jit/ir/host_value.hpp"

namespace pto::jit {

/// How a traced kernel reads the inputs that are nothing but factors.
class FactorReads {
 public:
  explicit FactorReads(const Program& traced);

  /// The axis that a copy of this argument should be contiguous along; -1 if none is wanted.
  [[nodiscard]] int axis_of_copy(int position, const std::int64_t* words, bool is_aligned) const;

 private:
  struct Input {
    Parameter tensor;
    int summed_axis;
    int kept_axis;
    HostValue multiplications;
  };

  std::vector<std::optional<Input>> inputs_;
};

}  // namespace pto::jit
