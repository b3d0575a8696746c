#include <cmath>

#include <pto/testing/compare.hpp>

#include "jit/support.hpp"

namespace pto::detail {
namespace {

struct Bounds {
  double rtol = 0;
  double atol = 0;
};

Bounds bounds_for(DType dtype, const testing::Tolerance& given) {
  if (given.rtol || given.atol) return {given.rtol.value_or(0), given.atol.value_or(0)};
  switch (dtype) {
    case DType::FP64: return {1e-12, 1e-12};
    case DType::FP32: return {1e-5, 1e-5};
    case DType::FP16: return {1e-3, 1e-5};
    case DType::BF16: return {8e-3, 1e-5};
    case DType::FP8_E4M3: return {0x1p-3, 0x1p-9};
    case DType::FP8_E5M2: return {0x1p-2, 0x1p-16};
    default: return {};
  }
}

/// How far past the tolerance; not positive for a match.
long double excess(long double got, long double want, const Bounds& bounds) {
  if (got == want || (std::isnan(got) && std::isnan(want))) return 0;
  if (!std::isfinite(got) || !std::isfinite(want)) return HUGE_VALL;
  return std::fabs(got - want) - (bounds.atol + bounds.rtol * std::fabs(want));
}

Dimensions position_in(Dimensions shape, std::int64_t ordinal) {
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    const std::int64_t extent = std::exchange(shape[axis], ordinal % shape[axis]);
    ordinal /= extent;
  }
  return shape;
}

}  // namespace

void assert_close(const Compared& got, const Compared& want, const testing::Tolerance& tolerance,
                  std::string_view subject, const Site& site) {
  if (got.shape && want.shape && *got.shape != *want.shape)
    jit::fail({}, site, "{}the shape is {}, not {}", subject, to_string(*got.shape),
              to_string(*want.shape));
  const std::int64_t count = std::ssize(got.values);
  if (count != std::ssize(want.values))
    jit::fail({}, site, "{}there are {} elements, not {}", subject, count, want.values.size());

  const Bounds bounds = bounds_for(got.dtype, tolerance);
  std::int64_t mismatches = 0;
  std::int64_t worst = 0;
  long double worst_excess = 0;
  for (std::int64_t k = 0; k < count; ++k) {
    const long double amount = excess(got.values[k], want.values[k], bounds);
    if (amount <= 0) continue;
    ++mismatches;
    if (amount > worst_excess) worst = k;
    worst_excess = std::max(worst_excess, amount);
  }
  if (mismatches > 0)
    jit::fail({}, site,
              "{}{} of {} elements differ by more than rtol {} and atol {}; the worst, at {}, is "
              "{} but should be {}",
              subject, mismatches, count, bounds.rtol, bounds.atol,
              to_string(position_in(got.shape.value_or(Dimensions{count}), worst)),
              static_cast<double>(got.values[worst]), static_cast<double>(want.values[worst]));
}

}  // namespace pto::detail
