#include <cmath>
#include <numbers>
#include <random>

#include <pto/testing/random.hpp>

#include "jit/ir/number.hpp"
#include "jit/runtime/float_mode.hpp"

namespace pto::detail {
namespace {

// The standard fixes this engine's output but not that of its distributions, hence Box-Muller.
template <class Real>
void box_muller(std::span<Real> values, std::uint64_t seed) {
  const jit::StandardFloatMode mode;
  std::mt19937_64 engine{seed};
  for (std::size_t k = 0; k < values.size(); k += 2) {
    const std::uint64_t bits = engine();
    const Real radius =
        std::sqrt(-2 * std::log(static_cast<Real>((bits >> 32) + 1) * Real{0x1p-32}));
    const Real angle =
        static_cast<Real>(bits & 0xffffffff) * (Real{0x1p-31} * std::numbers::pi_v<Real>);
    values[k] = radius * std::cos(angle);
    if (k + 1 < values.size()) values[k + 1] = radius * std::sin(angle);
  }
}

}  // namespace

void fill_normal(std::span<float> values, std::uint64_t seed) { box_muller(values, seed); }
void fill_normal(std::span<double> values, std::uint64_t seed) { box_muller(values, seed); }

std::vector<std::int64_t> uniform_integers(std::int64_t count, std::int64_t low, std::int64_t high,
                                           DType dtype, std::uint64_t seed, const Site& site) {
  if (low >= high || !jit::from_literal(low, dtype) || !jit::from_literal(high - 1, dtype))
    jit::fail({}, site, "[{}, {}) is empty or does not fit {}", low, high, name_of(dtype));
  std::mt19937_64 engine{seed};
  const auto first = static_cast<std::uint64_t>(low);
  std::vector<std::int64_t> values(count);
  for (std::int64_t& value : values)
    value =
        static_cast<std::int64_t>(first + (engine() % (static_cast<std::uint64_t>(high) - first)));
  return values;
}

}  // namespace pto::detail
