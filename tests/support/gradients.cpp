#include "tests/support/gradients.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace pto::test {
namespace {

Int position_of_largest(const Values& values) {
  return std::ranges::max_element(values, {}, [](double value) { return std::abs(value); }) -
         values.begin();
}

}  // namespace

Values coarse_normal(Int count, unsigned seed) {
  Values values = normal(count, seed);
  for (double& value : values) value = std::round(std::clamp(value, -4.0, 4.0) * 16) / 16;
  return values;
}

Verdict is_rounding_of(const Rounded& got, const Values& want, double slack) {
  const double arithmetic = got.dtype == DType::FP64 ? 1e-12 : 1e-5;
  // A value that is small because its terms cancel has the error of a typical one.
  const double typical = std::sqrt(std::inner_product(want.begin(), want.end(), want.begin(), 0.0) /
                                   static_cast<double>(want.size()));
  const double largest = std::abs(want.at(position_of_largest(want)));
  return is_within(got.values, want, [&](Int k) {
    return (ulp(want[k], got.dtype) / 2) + (arithmetic * (std::abs(want[k]) + typical)) +
           (slack * largest);
  });
}

Verdict matches_differences(const Values& gradient, const Definition& definition, Arrays inputs,
                            std::size_t which, const Values& upstream) {
  constexpr double kStep = 1e-4;
  const Int count = std::ssize(gradient);
  const Int samples = count <= 256 ? count : 4;
  std::vector<Int> positions = {position_of_largest(gradient)};
  for (Int k = 0; k < samples; ++k)
    positions.push_back(k * (count - 1) / std::max<Int>(samples - 1, 1));

  Values want = gradient;
  for (const Int position : positions) {
    double& moved = inputs[which].at(position);
    const double original = moved;
    moved = original + kStep;
    const Values above = definition(inputs);
    moved = original - kStep;
    const Values below = definition(inputs);
    moved = original;
    want[position] = 0;
    for (std::size_t k = 0; k < above.size(); ++k)
      want[position] += upstream.at(k) * (above[k] - below[k]) / (2 * kStep);
  }
  return is_close(gradient, want, 1e-6 * std::abs(want[positions[0]]));
}

}  // namespace pto::test
