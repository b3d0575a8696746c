// The reductions of one sweep: partial results per thread, then one exchange for all of them.
#pragma once

#include <vector>

#include "backends/cuda/emit/writer.hpp"

namespace pto::jit::cuda {

class Reductions {
 public:
  Reductions(Writer& out, Value sweep);

  /// The axis that is reduced or scanned, and so walked innermost.
  [[nodiscard]] Axis axis() const { return axis_; }
  [[nodiscard]] const std::vector<Value>& running_maxima() const { return running_; }

  void declare();
  /// Around the pass that finds the running maxima of a chunk.
  void before_maxima();
  void after_maxima();
  /// In a lane loop: adds `node`'s operand to its partial result.
  void accumulate(Value node);
  static std::string shift(Value running);
  void exchange();

 private:
  void rescale_sums(std::string_view from, std::string_view state);
  void exchange_across();
  void exchange_down();

  Writer& out_;
  Shape domain_;
  Axis axis_ = Axis::Cols;
  std::vector<Value> partials_;  ///< Every reduction but a Peak, and the running maxima.
  std::vector<Value> running_;
  std::vector<Value> results_;
};

}  // namespace pto::jit::cuda
