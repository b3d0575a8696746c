// Element-wise operations on scalars or vectors alike.
#pragma once

#include <span>

#include "backends/cpu/emit/code.hpp"
#include "jit/ir/program.hpp"

namespace pto::jit::cpu {

/// All `operands` have the same number of lanes.
Lanes emit_elementwise(Code& code, Value node, std::span<const Lanes> operands);
Lanes emit_cast(Code& code, Lanes x, DType from, DType to);
/// One step of a reduction. Unlike `maximum`, it may give either zero for a mix of 0 and -0.
Lanes emit_combine(Code& code, Op combiner, Lanes a, Lanes b);
/// Updates one element, or one aligned vector of floats, as the Atomic `node` does. Returns what
/// was there.
Lanes emit_atomic(Code& code, Value node, Lanes pointer, Lanes term);

}  // namespace pto::jit::cpu
