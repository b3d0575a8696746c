// The HVP of a mean loss, which pto::ad derives from the loss alone.
#pragma once

#include "examples/ce_hvp/loss.hpp"
#include "examples/ce_hvp/operands.hpp"

namespace example {

template <class T>
Launch make_derived(Loss loss, const Operands<T>& operands);

}  // namespace example
