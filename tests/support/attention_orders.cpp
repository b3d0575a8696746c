#include "tests/support/attention_orders.hpp"

#include <algorithm>
#include <cmath>

namespace pto::test {
namespace {

Dual operator+(Dual a, Dual b) { return {a.value + b.value, a.tangent + b.tangent}; }
Dual operator-(Dual a, Dual b) { return {a.value - b.value, a.tangent - b.tangent}; }
Dual operator*(Dual a, Dual b) {
  return {a.value * b.value, (a.tangent * b.value) + (a.value * b.tangent)};
}
Dual operator*(Dual a, double b) { return a * Dual{b}; }
Dual through(Dual x, double value, double slope) { return {value, slope * x.tangent}; }

Dual dot(const Duals& row, const Duals& matrix, std::size_t number) {
  Dual sum;
  for (std::size_t d = 0; d < row.size(); ++d)
    sum = sum + row[d] * matrix[(number * row.size()) + d];
  return sum;
}

}  // namespace

QueryResults attend_at_every_order(const AttendingQuery& query) {
  const std::size_t keys = query.bias.size(), head = query.q.size();
  QueryResults found{Duals(head),        Duals(head), Duals(keys * head),
                     Duals(keys * head), Duals(keys), {-kInf}};
  std::vector<std::size_t> seen;
  Duals weights(keys), slopes(keys, {query.scale});
  double top = -kInf;
  for (std::size_t j = 0; j < keys; ++j) {
    if (query.bias[j].value == -kInf) continue;
    seen.push_back(j);
    Dual score = dot(query.q, query.k, j) * query.scale;
    if (query.softcap) {
      const double bent = std::tanh(score.value / *query.softcap);
      const Dual tanh = through(score, bent, (1 - (bent * bent)) / *query.softcap);
      score = tanh * *query.softcap;
      slopes[j] = (Dual{1} - tanh * tanh) * query.scale;
    }
    weights[j] = score + query.bias[j];
    top = std::max(top, weights[j].value);
  }
  if (seen.empty()) return found;

  Dual total;
  for (const std::size_t j : seen) {
    const double power = std::exp(weights[j].value - top);
    total = total + (weights[j] = through(weights[j], power, power));
  }
  found.log_sum_exp = through(total, top + std::log(total.value), 1 / total.value);
  Dual delta = query.grad_log_sum_exp * -1;
  for (const std::size_t j : seen) {
    weights[j] = weights[j] * through(total, 1 / total.value, -1 / (total.value * total.value));
    delta = delta + weights[j] * dot(query.grad_out, query.v, j) * query.kept[j];
  }
  for (const std::size_t j : seen) {
    found.grad_bias[j] = weights[j] * (dot(query.grad_out, query.v, j) * query.kept[j] - delta);
    const Dual grad_dot = found.grad_bias[j] * slopes[j];
    for (std::size_t d = 0, at = j * head; d < head; ++d, ++at) {
      found.out[d] = found.out[d] + weights[j] * query.v[at] * query.kept[j];
      found.grad_q[d] = found.grad_q[d] + grad_dot * query.k[at];
      found.grad_k[at] = grad_dot * query.q[d];
      found.grad_v[at] = weights[j] * query.grad_out[d] * query.kept[j];
    }
  }
  return found;
}

}  // namespace pto::test
