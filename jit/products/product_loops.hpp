// Gives every product of a traced program fixed extents, by writing the loops over its named ones.
#pragma once

#include <optional>

#include "jit/note.hpp"
#include "jit/products/loop_limits.hpp"

namespace pto::jit {

/// Streams products along their named rows or columns, and then loops over their named depths.
/// Nothing if there is no such product, or if the device takes them whole.
std::optional<Program> with_product_loops(const Program& traced, const StreamLimits& streams,
                                          const DepthLimits& depths);

/// What is streamed, and what could not be.
Notes explain_streams(const Program& traced, const StreamLimits& limits);

}  // namespace pto::jit
