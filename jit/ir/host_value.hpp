#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "jit/ir/program.hpp"

namespace pto::jit {

/// An integer scalar of a program, such as its grid's size, worked out on the host before a launch.
class HostValue {
 public:
  struct Step {
    Op op;
    DType dtype;
    DType operand_dtype;
    int word;
    Number constant;
    std::uint8_t operands[3];  ///< The positions of earlier steps.
  };

  explicit HostValue(Value value);

  [[nodiscard]] bool is_known() const { return !steps_.empty(); }
  /// Whether it is known by integer arithmetic alone, and so surely what a device finds.
  [[nodiscard]] bool is_certain() const {
    return is_known() && std::ranges::none_of(steps_, is_float, &Step::dtype);
  }
  [[nodiscard]] bool is_constant() const { return is_known() && steps_.back().op == Op::Constant; }
  /// Nothing if the value depends on more than the launch's arguments.
  [[nodiscard]] std::optional<std::int64_t> evaluate(const std::int64_t* words) const;
  /// The last gives the value.
  [[nodiscard]] std::span<const Step> steps() const { return steps_; }

 private:
  static constexpr std::size_t kMaxSteps = 240;

  bool append(Value value, std::vector<Value>& appended);

  std::vector<Step> steps_;
};

}  // namespace pto::jit
