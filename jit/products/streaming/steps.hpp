// Streaming computes all that depends on a product with a named extent a slice at a time, in loops
// along that extent, so that the product is never stored. These are its steps, in order.
#pragma once

#include "jit/note.hpp"
#include "jit/products/loop_limits.hpp"

namespace pto::jit::streaming {

/// Taking one element of each row, or the position of its extreme, becomes a reduction.
Program as_reductions(const Program& traced, Size dim);

/// Works out and checks the valid regions of the tiles that span `dim`, as scalars. What is
/// computed from the product is then valid everywhere, and each consumer is told how much of it
/// counts.
Program spell_regions(const Program& traced, Size dim);

/// Moves out of each sum the constants of its rows that would make it wait for another loop.
Program factor_constants(const Program& spelled, Size dim);

/// Replaces the consumers by loops. The whole tiles are left unused.
Program write_loops(const Program& factored, Size dim, const StreamLimits& limits, Notes& notes);

/// Checks of a short row or column that is only loaded, such as of labels, become scalar loops.
Program with_scalar_checks(const Program& streamed);

}  // namespace pto::jit::streaming
