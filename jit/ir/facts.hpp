// Range and divisibility analysis. It is what makes masks, bounds checks and alignment tests
// vanish.
#pragma once

#include "jit/ir/program.hpp"

namespace pto::jit {

Facts derive_facts(const Node& node, const Declarations& declarations);

/// Whether every element of `a` is provably below, or at most, that of `b`. Both are integers.
bool provably_less(Value a, Value b);
bool provably_at_most(Value a, Value b);

/// Whether the true sum or difference of two INT64 values might not fit that type.
bool may_wrap(Op op, Value a, Value b);

}  // namespace pto::jit
