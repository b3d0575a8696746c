// Conversions between FP32 and the narrower floats, on scalars or vectors. None calls a library.
#pragma once

#include "backends/cpu/emit/code.hpp"

namespace pto::jit::cpu {

Lanes from_narrow(Code& code, Lanes x, DType from);
/// Rounds to nearest even.
Lanes to_narrow(Code& code, Lanes x, DType to);

}  // namespace pto::jit::cpu
