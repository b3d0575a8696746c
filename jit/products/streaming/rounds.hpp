// The order of a region's work. Round 0 comes first, then loop 0, then round 1, and so on. Each
// consumer takes the first loop that it can, and each other node the first round.
#pragma once

#include "jit/products/streaming/shifted_exponential.hpp"

namespace pto::jit::streaming {

class Rounds {
 public:
  /// For a program whose regions are spelled.
  Rounds(const Program& spelled, const Dependents& tiles);

  /// The round of a node, or the loop of a consumer.
  [[nodiscard]] int of(Value node) const { return entries_[node].round; }
  /// Whether no loop of its region follows a consumer's.
  [[nodiscard]] bool is_last_loop(Value consumer) const { return entries_[consumer].is_last; }
  /// The round from which the region at `depth` has `value`.
  [[nodiscard]] int ready(Value value, int depth) const;

  /// The exponential that every term of `tile` has as a factor, if that is all that keeps it from
  /// the loop of that exponential's maximum; else null.
  [[nodiscard]] const ShiftedExponential* factor_of(Value tile) const {
    return entries_[tile].factor;
  }
  /// Whether the loop of that maximum can compute `value`.
  [[nodiscard]] bool is_in_time(Value value, const ShiftedExponential& exponential) const;
  /// For a sum that shares the loop of a maximum, the factor of its terms; else null.
  [[nodiscard]] const ShiftedExponential* merged_by(Value sum) const {
    return entries_[sum].merged;
  }
  /// Those that are taken against a reduction.
  [[nodiscard]] std::vector<const ShiftedExponential*> exponentials_of(Value peak) const;

 private:
  struct Entry {
    int round = 0;
    /// A derivative is zero where its exponential is, whatever maximum that is taken against. So
    /// the loop of the maximum can compute such a condition, a round before it is exact.
    int loop = 0;
    const ShiftedExponential* factor = nullptr;
    const ShiftedExponential* merged = nullptr;
    bool is_last = false;
  };

  void visit(const Region& region);
  void mark_last_loop(const Region& region);
  void place(Value node, int earliest);
  void place(const Consumer& consumer, int earliest);
  [[nodiscard]] int first_loop(Value value, int depth) const;
  [[nodiscard]] const ShiftedExponential* find_factor(Value node);
  [[nodiscard]] const ShiftedExponential* shared_factor(Value node,
                                                        std::initializer_list<Value> terms) const;

  const Program& program_;
  const Dependents& tiles_;
  NodeMap<Entry> entries_;
  std::deque<ShiftedExponential> exponentials_;
};

/// Whether a node scales with its one tile operand, and so does its rounding error.
bool passes_scale_on(Value node);
/// That operand.
Value scaled_operand(Value node);

}  // namespace pto::jit::streaming
