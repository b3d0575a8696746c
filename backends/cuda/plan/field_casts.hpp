// A GPU converts integers to floats at half the rate at which it adds floats. A field of bits, such
// as a packed weight, is put into the fraction of 2^23 instead, by the instruction that masks it.
#pragma once

#include "jit/ir/program.hpp"

namespace pto::jit::cuda {

Program convert_fields_by_adding(const Program& lowered);

}  // namespace pto::jit::cuda
