// Forward mode: each active node is followed by its tangent. A tangent has the valid region of its
// value, or is valid everywhere.
#pragma once

#include "jit/derivatives/deriver.hpp"

namespace pto::jit {

class ForwardMode : public Deriver {
 public:
  using Deriver::Deriver;

 protected:
  Value rewrite(Value node) override;
  /// The tangent of what a load finds in its tensor.
  virtual Derivative loaded_tangent(Value /*load*/) { return std::nullopt; }
  [[nodiscard]] Derivative tangent(Value value) const {
    return is_active(value) ? tangents_[value] : std::nullopt;
  }

 private:
  void expand(Value jvp);
  void rewrite_loop(Value loop);
  void rewrite_branch(Value branch);
  Derivative by_rule(Value with_jvp);
  Derivative tangent_of(Value node);
  Derivative of_elementwise(Value node);
  Derivative of_scan(Value scan);
  /// For a tile that is `inner` within `box`, and the scalar `fill` around it.
  Derivative padded(Value node, const Derivative& inner, const compose::Box& box, Value fill);

  NodeMap<Derivative> tangents_{source};
};

}  // namespace pto::jit
