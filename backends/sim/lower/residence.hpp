// Decides where values live before any instruction is chosen: which buffers each load fills, which
// sums stay in Acc, and which variables are updated in place.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "backends/sim/machine.hpp"
#include "jit/ir/program.hpp"

namespace pto::jit::sim {

/// How the cube performs a MatMul.
struct Product {
  enum class Start : std::uint8_t {
    Zero,
    Bias,     ///< One row, from the Bias buffer.
    InPlace,  ///< A sum in Acc that nothing else needs.
    Added,    ///< Any other tile: nothing can move into Acc, so the vector unit adds it.
  };

  Value left, right;
  Value depth;  ///< The valid inner extent; null for all of it.
  Start start;
};

/// The offset of a Gather or Scatter, which the core takes in 32 bits as well.
Value index_of(Value access);

class Residence {
 public:
  Residence(const Program& program, const Machine& machine);

  /// Where its users need a value. Empty if they all see through it.
  [[nodiscard]] const std::set<Space>& wanted(Value value) const { return wanted_[value]; }
  [[nodiscard]] bool is_accumulator(int variable) const { return accumulators_.contains(variable); }
  /// The variable that `value` is computed straight into.
  [[nodiscard]] std::optional<int> destination(Value value) const { return destination_[value]; }
  /// Whether the variable that a Get reads is assigned while the value is still needed.
  [[nodiscard]] bool is_overwritten(Value get) const { return is_overwritten_[get]; }

  /// Whether a scalar is left in Vec, so that the scalar pipe need not wait for it.
  [[nodiscard]] bool stays_in_vec(Value scalar) const;
  /// Whether a Gather is done on its tile's way from Mat to `space`.
  [[nodiscard]] bool is_extracted(Value value, Space space) const;
  /// Whether a Gather has a user for which it is not.
  [[nodiscard]] bool is_gathered_in_vec(Value gather) const;

  [[nodiscard]] Product product(Value node) const;
  /// What a store writes. A sum is narrowed to 16 bits on its way out of Acc.
  [[nodiscard]] Value stored_by(Value store) const;
  /// How a sum starts from `value`, if the cube can do that by itself.
  [[nodiscard]] std::optional<Product::Start> seed(Value value) const;

 private:
  struct Need {
    Value value;
    Space space;
  };

  void find_accumulators(const Program& program);
  [[nodiscard]] Value origin_of_sum(Value sum, Value set) const;
  [[nodiscard]] bool is_in_acc(Value value) const;
  [[nodiscard]] bool can_extract(Value value, Space space) const;
  [[nodiscard]] std::vector<Need> needs(Value node) const;
  void trace_needs(const Region& region);

  const Machine& machine_;
  NodeMap<int> uses_;
  NodeMap<int> uses_by_vector_unit_;
  std::set<int> accumulators_;
  NodeMap<std::set<Space>> wanted_;
  NodeMap<std::optional<int>> destination_;
  NodeMap<bool> is_overwritten_;

  // The state of trace_needs, which counts down as it walks backwards.
  int time_ = 0;
  std::vector<int> enclosing_time_;  ///< Of the node being visited at each depth.
  NodeMap<int> last_use_;
  std::map<int, int> next_set_;
};

}  // namespace pto::jit::sim
