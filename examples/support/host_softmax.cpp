#include <algorithm>
#include <cmath>
#include <numeric>

#include "examples/support/example.hpp"

namespace example {

std::vector<double> host_softmax(std::span<const float> values, std::size_t width) {
  std::vector<double> result(values.begin(), values.end());
  for (std::size_t start = 0; start < result.size(); start += width) {
    const auto row = std::span{result}.subspan(start, width);
    const double top = *std::ranges::max_element(row);
    for (double& value : row) value = std::exp(value - top);
    const double total = std::accumulate(row.begin(), row.end(), 0.0);
    for (double& value : row) value /= total;
  }
  return result;
}

}  // namespace example
