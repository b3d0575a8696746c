// The derivative of each element-wise operation. It multiplies element by element, so it is its own
// transpose, and one rule serves forward and reverse mode.
#pragma once

#include <span>

#include "jit/derivatives/linear.hpp"

namespace pto::jit {

/// `linear` times the partial derivative of `node` by one of its float operands, at the point where
/// it takes `operands` and gives `result`.
Derivative times_partial(const Node& node, int operand, std::span<const Term> operands,
                         const Term& result, const Linear& linear);

/// Whether the operation's result has no derivative, although it may be a float made of floats.
constexpr bool is_locally_constant(Op op) {
  return op == Op::Floor || op == Op::Rint || op == Op::Bitcast || op == Op::Frozen;
}

}  // namespace pto::jit
