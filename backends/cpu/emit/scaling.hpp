// AVX-512's instructions for powers of two, which shorten an exponential.
#pragma once

#include "backends/cpu/emit/code.hpp"

namespace pto::jit::cpu {

/// Whether the machine has the two below, for values like `model`.
bool has_scaling(const Code& code, Lanes model);

/// `value - floor(value)` in FP32, and zero for an infinity.
Lanes emit_fraction(Code& code, Lanes value);
/// `value * 2^floor(exponent)` where `keep` holds, and zero elsewhere.
Lanes emit_scale(Code& code, Lanes value, Lanes exponent, Lanes keep);

}  // namespace pto::jit::cpu
