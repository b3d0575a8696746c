// Rounding to whole numbers, and casts in each mode, against extended precision.
#include "tests/support/test.hpp"

namespace pto::test {
namespace {

constexpr int kModeCount = 7;
constexpr RoundMode kModes[kModeCount] = {RoundMode::none,  RoundMode::rint, RoundMode::round,
                                          RoundMode::floor, RoundMode::ceil, RoundMode::trunc,
                                          RoundMode::odd};

/// `x` on a grid of `spacing`.
long double on_grid(long double x, long double spacing, RoundMode mode) {
  const long double steps = x / spacing;
  switch (mode) {
    case RoundMode::round: return spacing * std::round(steps);
    case RoundMode::floor: return spacing * std::floor(steps);
    case RoundMode::ceil: return spacing * std::ceil(steps);
    case RoundMode::trunc: return spacing * std::trunc(steps);
    case RoundMode::odd:
      return steps == std::trunc(steps)
                 ? x
                 : spacing * std::copysign((2 * std::floor(std::abs(steps) / 2)) + 1, x);
    default: return spacing * std::nearbyint(steps);
  }
}

template <class T>
double converted(long double x, RoundMode mode) {
  if constexpr (FloatElement<T>) {
    if (!std::isfinite(x) || x == 0) return static_cast<double>(x);
    const auto binade = static_cast<double>(std::ldexp(1.0L, std::ilogb(x)));
    const double result = rounded(on_grid(x, ulp(binade, T::dtype), mode), T::dtype);
    const bool goes_inward = mode == RoundMode::trunc || mode == RoundMode::odd ||
                             mode == (x < 0 ? RoundMode::ceil : RoundMode::floor);
    if (std::isfinite(result) || !goes_inward) return result;
    const double top = T::dtype == DType::FP16 ? 0x1p15 : 0x1p127;
    return std::copysign((2 * top) - ulp(top, T::dtype), result);
  } else {
    using Limits = std::numeric_limits<typename T::storage>;
    const long double whole = on_grid(x, 1, mode == RoundMode::none ? RoundMode::trunc : mode);
    return std::isnan(x)
               ? 0
               : static_cast<double>(std::clamp<long double>(whole, Limits::min(), Limits::max()));
  }
}

/// Around the ties of every narrower type, at every scale, and at the ends of the type.
template <class T>
std::vector<typename T::host> edges() {
  using Host = typename T::host;
  std::vector<Host> all = {0};
  for (const int scale : {-150, -140, -127, -26, -24, -15, -2, -1, 0,  1,   7,
                          11,   15,   16,   24,  25,  30,  53, 54, 62, 127, 128})
    for (const int bit : {1, 2, 7, 8, 10, 11, 23, 24, 53})
      for (const long double nudge : {0.0L, 0x1p-23L, -0x1p-23L, 0x1p-52L, 0x1p-62L})
        for (const long double start : {1 + std::ldexp(1.0L, -bit), 2 - std::ldexp(1.0L, -bit)})
          for (const int sign : {1, -1}) {
            const long double x = sign * std::ldexp(start + nudge, scale);
            if constexpr (FloatElement<T>)
              all.push_back(static_cast<Host>(rounded(x, T::dtype)));
            else if (x >= std::numeric_limits<Host>::min() && x <= std::numeric_limits<Host>::max())
              all.push_back(static_cast<Host>(x));
          }
  if constexpr (FloatElement<T>)
    all.insert(all.end(), {-0.0F, INFINITY, -INFINITY, NAN});
  else
    all.insert(all.end(), {std::numeric_limits<Host>::min(), std::numeric_limits<Host>::max()});
  return all;
}

template <class From, class... Tos>
void check_casts(const Device& device) {
  if (!supports(device, From::dtype) || !(supports(device, Tos::dtype) && ...)) return;
  const auto cast_all = kernel("cast_all", [](In<From, V> in, Out<Tos, kModeCount, V>... outs) {
    for (const Index first : grid(range(0, size(V), 64))) {
      const auto x = load<1, 64>(in, {first});
      for (int row = 0; row < kModeCount; ++row)
        (store(cast<Tos>(x, kModes[row]), {row, first}, outs), ...);
    }
  });
  const auto x = edges<From>();
  const Int count = std::ssize(x);
  [&](const Tensor<Tos>&... outs) {
    cast_all(device, Tensor<From>{device, {count}, x}, outs...);
    const auto judge = [&]<class To>(const Tensor<To>& out) {
      for (int row = 0; row < kModeCount; ++row) {
        INFO(detail::name_of(From::dtype)
             << " to " << detail::name_of(To::dtype) << " in mode " << row);
        CHECK(is_identical(out.slice(0, row, row + 1), tabulate(1, count, [&](Int, Int k) {
                             const double want = converted<To>(x[k], kModes[row]);
                             return FloatElement<To> ? want : want + 0.0;
                           })));
      }
    };
    (judge(outs), ...);
  }(Tensor<Tos>{device, {kModeCount, count}}...);
}

DEVICE_TEST("a cast rounds as its mode says", "[elementwise]") {
  check_casts<FP64, FP32, FP16, INT64>(device);
  check_casts<FP32, FP16, BF16, INT32, INT8, UINT8>(device);
  check_casts<FP16, BF16, FP32, INT32>(device);
  check_casts<BF16, FP16, INT64>(device);
  check_casts<INT32, FP32, FP16, BF16>(device);
  check_casts<INT64, FP32, FP16>(device);
  check_casts<INT64, FP64>(device);
  check_casts<UINT8, BF16>(device);
}

template <class T>
void whole_numbers(In<T, V> in, Out<T, 5, V> out) {
  const auto x = load<1, V>(in, {0});
  const Tile<1, V, T> results[] = {rint(x), round(x), floor(x), ceil(x), trunc(x)};
  for (int row = 0; row < 5; ++row) store(results[row], {row, 0}, out);
}

DEVICE_TEST("rounding to a whole number keeps the sign of zero", "[elementwise]") {
  for_float_types(device, [&]<class T>(T) {
    const auto x = edges<T>();
    const Int count = std::ssize(x);
    const Tensor<T> out{device, {5, count}};
    kernel("whole_numbers", whole_numbers<T>)(device, Tensor<T>{device, {count}, x}, out);
    CHECK(is_identical(out, tabulate(5, count, [&](Int row, Int k) {
                         return static_cast<double>(on_grid(x[k], 1, kModes[row + 1]));
                       })));
  });
}

}  // namespace
}  // namespace pto::test
