// Inline maths functions on FP32 and FP64 scalars or vectors. Each is within 4 ulp, with
// subnormals, infinities and NaN as in IEEE 754.
#pragma once

#include "backends/cpu/emit/code.hpp"

namespace pto::jit::cpu {

Lanes emit_exp(Code& code, Lanes x);
/// May err by a further 2|x| ulp. `decays` promises that x is not positive.
Lanes emit_exp_difference(Code& code, Lanes x, bool decays);
Lanes emit_exp2(Code& code, Lanes x);
Lanes emit_log(Code& code, Lanes x);
Lanes emit_log2(Code& code, Lanes x);
Lanes emit_expm1(Code& code, Lanes x);
/// In FP64 it is the C library's, for each element.
Lanes emit_pow(Code& code, Lanes x, Lanes y);
Lanes emit_log1p(Code& code, Lanes x);
Lanes emit_erf(Code& code, Lanes x);
Lanes emit_erfc(Code& code, Lanes x);
Lanes emit_sigmoid(Code& code, Lanes x);
Lanes emit_tanh(Code& code, Lanes x);
/// Arguments past a million are handed to the C library, off the main path.
Lanes emit_sin(Code& code, Lanes x);
Lanes emit_cos(Code& code, Lanes x);

}  // namespace pto::jit::cpu
