// The softmax and its derivatives in FP64 on the host, over rows of `width` elements.
#pragma once

#include "tests/support/numbers.hpp"

namespace pto::test {

Values host_softmax(const Values& logits, Int width);
/// p * (u - sum(p * u)) * scale.
Values host_hvp(const Values& logits, const Values& tangent, Int width, double scale);

}  // namespace pto::test
