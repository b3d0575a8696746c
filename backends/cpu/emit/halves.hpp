// Conversions between FP32 and the 16-bit floats, on scalars or vectors. None calls a library.
#pragma once

#include "backends/cpu/emit/code.hpp"

namespace pto::jit::cpu {

Lanes from_half(Code& code, Lanes x, DType from);
/// Rounds to nearest even.
Lanes to_half(Code& code, Lanes x, DType to);

}  // namespace pto::jit::cpu
