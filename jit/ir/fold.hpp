// Local simplifications. None changes the bits of a result, except that a small whole power
// becomes products.
#pragma once

#include <optional>

#include "jit/ir/builder.hpp"

namespace pto::jit {

/// A simpler equivalent of `node`, if there is one; null for an effect that does nothing.
std::optional<Value> fold(Builder& builder, const Node& node);

}  // namespace pto::jit
