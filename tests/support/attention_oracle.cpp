#include "tests/support/attention_oracle.hpp"

#include <algorithm>
#include <cmath>

namespace pto::test {

Attended attend(const Matrix& query, const Matrix& keys, const Matrix& values, double scale,
                const Values& bias) {
  Values scores = bias;
  double top = -kInf;
  for (Int key = 0; key < std::ssize(scores); ++key) {
    for (Int d = 0; d < keys.cols; ++d) scores[key] += scale * query(0, d) * keys(key, d);
    top = std::max(top, scores[key]);
  }
  Attended result{Values(values.cols)};
  if (top == -kInf) return result;

  double total = 0;
  for (double& score : scores) total += score = std::exp(score - top);
  for (Int key = 0; key < std::ssize(scores); ++key)
    for (Int d = 0; d < values.cols; ++d) result.out[d] += scores[key] / total * values(key, d);
  result.log_sum_exp = top + std::log(total);
  return result;
}

}  // namespace pto::test
