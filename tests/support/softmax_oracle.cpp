#include "tests/support/softmax_oracle.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace pto::test {

Values host_softmax(const Values& logits, Int width) {
  Values p = logits;
  for (auto row = p.begin(); row != p.end(); row += width) {
    const double top = *std::max_element(row, row + width);
    std::for_each(row, row + width, [&](double& x) { x = std::exp(x - top); });
    const double sum = std::accumulate(row, row + width, 0.0);
    std::for_each(row, row + width, [&](double& e) { e /= sum; });
  }
  return p;
}

Values host_hvp(const Values& logits, const Values& tangent, Int width, double scale) {
  Values out = host_softmax(logits, width);
  for (Int first = 0; first < std::ssize(out); first += width) {
    const auto p = out.begin() + first;
    const double mean = std::inner_product(p, p + width, tangent.begin() + first, 0.0);
    for (Int k = first; k < first + width; ++k) out[k] *= (tangent[k] - mean) * scale;
  }
  return out;
}

}  // namespace pto::test
