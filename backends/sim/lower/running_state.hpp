// What a sweep carries from one chunk of a line to the next. Each is made before the loop over the
// chunks.
#pragma once

#include <functional>
#include <vector>

#include "jit/ir/builder.hpp"

namespace pto::jit::sim {

/// A RunningMax, and the ScaledSums against it.
class RunningMaximum {
 public:
  RunningMaximum(Builder& out, const Type& chunk);
  /// Returns the new sum's variable.
  int start_sum();

  /// The maximum so far, `chunk` included, in `shape`.
  Value take(Value chunk, const Shape& shape);
  void add_to(int sum, Value terms, Value rate);

  Value peak() { return total(maximum_); }
  Value total(int variable) { return per_row(out_->get(variable)); }

 private:
  int start(double value);
  Value per_row(Value state);

  Builder* out_;
  Type state_;
  int maximum_;
  Value shrinkage_ = nullptr;  ///< The old maximum less the new.
};

/// The last results of a Scan and its siblings.
class ScanCarry {
 public:
  ScanCarry(Builder& out, Value scan, const Shape& chunk);

  /// The results for the chunk that starts at `origin`. `chunk` is the Scan on that chunk's tiles,
  /// and `mapped` gives the scalars that its combiner uses.
  std::vector<Value> scan(Node chunk, Value origin, const std::function<Value(Value)>& mapped);

 private:
  Value last_of(Value tile);

  Builder* out_;
  Value scan_;
  std::vector<int> variables_;
};

}  // namespace pto::jit::sim
