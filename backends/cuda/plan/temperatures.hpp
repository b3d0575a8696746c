// Logits that are divided by a temperature are needed in every sweep of their softmax. A GPU's
// division is too slow to repeat, and its FP32 results take twice the room of 16-bit logits. A
// rounded reciprocal would not do either: the last bit of a large logit shows in its exponential.
// So they are multiplied by a reciprocal in two parts, which hardly ever rounds another way.
#pragma once

#include "jit/ir/program.hpp"

namespace pto::jit::cuda {

Program invert_temperatures(const Program& lowered);

}  // namespace pto::jit::cuda
