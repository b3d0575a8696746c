// Reverse mode: a region's nodes are followed by their transposed rules, last first. Loops and
// branches are run a second time for that, so nothing is stored. A cotangent is valid everywhere,
// and means nothing outside the valid region of its value.
#pragma once

#include "jit/derivatives/deriver.hpp"

namespace pto::jit {

class ReverseMode : public Deriver {
 public:
  using Deriver::Deriver;

 protected:
  /// A load, and the cotangent of what it finds in its tensor.
  using Loaded = std::pair<Value, Linear>;

  Value rewrite(Value node) override;
  /// Passes the cotangents of `nodes` back to what they were computed from.
  void sweep_back(std::span<const Value> nodes);
  /// Is given the loads of each region, once it has been swept.
  virtual void deposit(const std::vector<Loaded>& /*loads*/) {}
  /// The cotangent of what a store writes.
  virtual Derivative stored_cotangent(Value /*store*/) { return std::nullopt; }

 private:
  void expand(Value vjp);
  void contribute(Value value, const Derivative& cotangent);
  Derivative take(Value value);

  /// Copies `owner` without its effects, and sweeps back at the end of each of its regions.
  void replay(Value owner, const std::vector<Derivative>& of_yields);
  void transpose_loop(Value loop);
  void transpose_rule(Value with_jvp);
  void transpose(Value node, const Linear& cotangent);
  void transpose_elementwise(Value node, const Linear& cotangent);
  void transpose_scan(Value scan, const Linear& cotangent);
  /// For a tile that is the scalar `fill` outside `box`.
  void transpose_fill(Value fill, const Linear& cotangent, const compose::Box& box);

  std::unordered_map<Value, Derivative> cotangents_;
  bool is_replaying_ = false;
};

/// The cotangent of a factor over a named extent would be a product with that extent in its result,
/// so such products become loops first. Nothing if there are none.
std::optional<Program> looped_for_reverse_mode(const Program& program);

}  // namespace pto::jit
