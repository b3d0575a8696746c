// An exponential that may be taken against the maximum so far, in place of its row's own.
#pragma once

#include "jit/products/streaming/dependents.hpp"

namespace pto::jit::streaming {

/// A multiplication or a division by a scalar, or by a constant of each row.
struct Scaling {
  Op op;
  Value scale;

  friend bool operator==(const Scaling&, const Scaling&) = default;
};

/// exp or exp2 of `(x - guard(max(x))) * rate`, or of `(x * k - guard(max(x)) * k) * rate`. A guard
/// replaces only an infinite maximum, or raises it to some bound. So the shift never falls as the
/// maximum grows, and is never far from a maximum that matters.
struct ShiftedExponential {
  Value node = nullptr;
  Axis axis = Axis::Cols;
  Value minuend = nullptr;
  Value peak = nullptr;     ///< The reduction.
  Value guarded = nullptr;  ///< What the guard makes of it.
  std::optional<Scaling> of_both = {};
  std::vector<Scaling> rate = {};
  std::vector<Value> inputs = {};  ///< What it needs beside the maximum.

  /// Whether the guard surely makes a maximum of -inf finite.
  [[nodiscard]] bool lifts_empty_rows() const;
};

std::optional<ShiftedExponential> match_shifted_exponential(Value node, const Dependents& tiles);

/// What `node` scales, and how; nothing for any other node.
std::optional<std::pair<Value, Scaling>> match_scaling(Value node, Axis axis);

}  // namespace pto::jit::streaming
