#pragma once

#include "jit/ir/builder.hpp"

namespace pto::jit {

/// Adds `reduction`, computed in `wide_type` and converted back to its own.
Value reduce_widened(Builder& out, const Node& reduction, DType wide_type);

}  // namespace pto::jit
