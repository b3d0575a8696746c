// Which values of a region have a derivative that matters, and how derivatives flow among them.
#pragma once

#include <span>
#include <unordered_map>
#include <unordered_set>

#include "jit/ir/program.hpp"

namespace pto::jit {

class Activity {
 public:
  /// A value is active if it depends on one of `inputs`, and one of `outputs` depends on it. A
  /// store counts as a value that depends on what it stores. Nothing passes through the `frozen`.
  Activity(const Region& region, std::span<const Value> inputs, std::span<const Value> outputs,
           const std::unordered_set<Value>& frozen = {});

  [[nodiscard]] bool has(Value value) const { return active_.contains(value); }
  /// Whether a loop, branch or other node has anything active in it or among its results.
  [[nodiscard]] bool reaches_into(Value node) const;
  /// The active values that the regions of `owner` take from outside, oldest first.
  [[nodiscard]] std::vector<Value> taken_by(Value owner) const;
  /// Null if the trips of `loop` only add to what it carries at `position`. Else a node that does
  /// more with it.
  [[nodiscard]] Value beyond_adding(Value loop, int position) const;
  /// A node that keeps what the region yields from being linear in the inputs, or null.
  [[nodiscard]] Value nonlinear_use(const Region& region) const;

 private:
  using Values = std::unordered_set<Value>;
  using Edges = std::unordered_map<Value, std::vector<Value>>;

  void connect(const Region& region);
  void connect(Value from, Value to);
  [[nodiscard]] bool only_adds(Value node, const Values& carriers) const;

  Edges users_, sources_;
  Values varying_, active_;
};

}  // namespace pto::jit
