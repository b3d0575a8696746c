// The derivatives of the operations that combine or move a tile's elements, each beside its
// transpose. `node` is the operation in the new program, so its operands are the primal values.
#pragma once

#include <span>

#include "jit/derivatives/linear.hpp"

namespace pto::jit {

/// `linear` times the partial derivatives of a Reduce by the elements that it reduces.
Linear times_reduction_partials(Value node, const Linear& linear);

/// The tangent of a MatMul, given those of its three operands.
Linear product_tangent(Value node, std::span<const Derivative> tangents);
/// The cotangent of its factor number `factor`.
Linear product_cotangent(Value node, int factor, const Linear& cotangent);

/// The Gather that gives what a Sort gives, but for its padding.
Value sort_as_gather(Value sort);

Linear gather_tangent(Value node, const Linear& tangent);
Linear gather_cotangent(Value node, const Linear& cotangent);

Linear scatter_tangent(Value node, const Derivative& of_source, const Derivative& of_target);
Linear scatter_source_cotangent(Value node, const Linear& cotangent);
Linear scatter_target_cotangent(Value node, const Linear& cotangent);

}  // namespace pto::jit
