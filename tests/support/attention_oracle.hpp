// Attention for one head, in FP64, straight from its definition.
#pragma once

#include "tests/support/matrices.hpp"

namespace pto::test {

struct Attended {
  Values out;
  double log_sum_exp = -kInf;
};

/// One query's result. `bias` has an entry for each key that takes part, and -inf hides a key.
Attended attend(const Matrix& query, const Matrix& keys, const Matrix& values, double scale,
                const Values& bias);

}  // namespace pto::test
