// The memory floor: an add reads two arrays and writes one, as the CE HVP must, and does no more.
#pragma once

#include <cstdint>

#include "examples/ce_hvp/operands.hpp"

namespace example {

/// `out = logits + tangent` on the first `rows` rows, in the fastest of several tile shapes.
template <class T>
Launch make_floor(const Operands<T>& operands, std::int64_t rows);

}  // namespace example
