// Attention and its backward pass on dual numbers, in FP64, straight from their definitions. That
// gives every order at once.
#pragma once

#include <optional>
#include <vector>

#include "tests/support/numbers.hpp"

namespace pto::test {

struct Dual {
  double value = 0, tangent = 0;
};
using Duals = std::vector<Dual>;

/// One query of one head. `k` and `v` have a row of `q.size()` for each key.
struct AttendingQuery {
  Duals q, k, v, grad_out;
  Dual grad_log_sum_exp;
  /// For each key. A bias of -inf hides it, and `kept` multiplies its weight.
  Duals bias;
  Values kept;
  double scale = 1;
  std::optional<double> softcap;
};

/// What that query adds to each result.
struct QueryResults {
  Duals out, grad_q, grad_k, grad_v, grad_bias;
  Dual log_sum_exp;
};

QueryResults attend_at_every_order(const AttendingQuery& query);

}  // namespace pto::test
