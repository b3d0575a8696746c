#include "tests/support/numbers.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <sstream>

namespace pto::test {
namespace {

struct FloatFormat {
  int precision;
  int largest_exponent;
};

FloatFormat format_of(DType dtype) {
  switch (dtype) {
    case DType::FP64: return {53, 1023};
    case DType::FP32: return {24, 127};
    case DType::FP16: return {11, 15};
    default: return {8, 127};
  }
}

int spacing_exponent(long double value, const FloatFormat& format) {
  const int smallest = 1 - format.largest_exponent;
  const int exponent = value == 0 ? smallest : std::max(std::ilogb(value), smallest);
  return exponent - format.precision + 1;
}

bool is_same(double got, double want) {
  return got == want || (std::isnan(got) && std::isnan(want));
}

template <class Matches>
Verdict compare(const Numbers& got, const Numbers& want, const Matches& matches) {
  const Int count = std::ssize(got.values);
  if (count == 0) return {"there is nothing to compare"};
  if (!want.repeats && count != std::ssize(want.values))
    return {std::to_string(count) + " elements, not " + std::to_string(want.values.size())};

  constexpr int kShown = 4;
  std::ostringstream examples;
  examples.precision(std::numeric_limits<double>::max_digits10);
  Int mismatches = 0;
  for (Int k = 0; k < count; ++k) {
    const double wanted = want.values[want.repeats ? 0 : k];
    if (!matches(got.values[k], wanted, k) && mismatches++ < kShown)
      examples << "\n[" << k << "] is " << got.values[k] << ", not " << wanted;
  }
  if (mismatches == 0) return {};
  return {std::to_string(mismatches) + " of " + std::to_string(count) + " differ" + examples.str()};
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Verdict& verdict) {
  return stream << (verdict ? "true" : verdict.complaint);
}

template <Element T>
Values values_of(const TensorView<T>& view) {
  const auto values = view.to_vector();
  return {values.begin(), values.end()};
}

template <Element T>
Tensor<T> tensor_of(const Device& device, const Dimensions& shape, const Values& values) {
  return {device, shape, std::vector<typename T::host>(values.begin(), values.end())};
}

#define PTO_INSTANTIATE(T)                         \
  template Values values_of(const TensorView<T>&); \
  template Tensor<T> tensor_of(const Device&, const Dimensions&, const Values&)
PTO_INSTANTIATE(FP64);
PTO_INSTANTIATE(FP32);
PTO_INSTANTIATE(FP16);
PTO_INSTANTIATE(BF16);
PTO_INSTANTIATE(INT8);
PTO_INSTANTIATE(UINT8);
PTO_INSTANTIATE(INT32);
PTO_INSTANTIATE(INT64);
PTO_INSTANTIATE(Bool);
PTO_INSTANTIATE(FP8_E4M3);
PTO_INSTANTIATE(FP8_E5M2);
#undef PTO_INSTANTIATE

Values tabulate(Int rows, Int cols, const std::function<double(Int, Int)>& element) {
  Values values(rows * cols);
  for (Int row = 0; row < rows; ++row)
    for (Int col = 0; col < cols; ++col) values[(row * cols) + col] = element(row, col);
  return values;
}

Values counting(Int count, double first) {
  Values values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

Values small_integers(Int count, unsigned seed) {
  std::mt19937 engine{seed};
  Values values(count);
  for (double& value : values) value = static_cast<double>(engine() % 17) - 8;
  return values;
}

Values normal(Int count, unsigned seed, double deviation) {
  std::mt19937 engine{seed};
  std::normal_distribution<float> distribution{0, static_cast<float>(deviation)};
  Values values(count);
  for (double& value : values) value = distribution(engine);
  return values;
}

double rounded(long double value, DType dtype) {
  if (!std::isfinite(value) || dtype == DType::FP64) return static_cast<double>(value);
  const FloatFormat format = format_of(dtype);
  const int spacing = spacing_exponent(value, format);
  const long double nearest = std::ldexp(std::rint(std::ldexp(value, -spacing)), spacing);
  if (nearest != 0 && std::ilogb(nearest) > format.largest_exponent)
    return nearest > 0 ? kInf : -kInf;
  return static_cast<double>(nearest);
}

double ulp(double value, DType dtype) {
  return std::isfinite(value) ? std::ldexp(1.0, spacing_exponent(value, format_of(dtype))) : 0;
}

Verdict is_within(const Numbers& got, const Numbers& want,
                  const std::function<double(Int)>& allowed_error) {
  return compare(got, want, [&](double a, double b, Int position) {
    return is_same(a, b) || (std::isfinite(a - b) && std::abs(a - b) <= allowed_error(position));
  });
}

Verdict is_equal(const Numbers& got, const Numbers& want) { return is_close(got, want, 0); }

Verdict is_identical(const Numbers& got, const Numbers& want) {
  return compare(got, want, [](double a, double b, Int /*position*/) {
    return is_same(a, b) && (a != 0 || std::signbit(a) == std::signbit(b));
  });
}

Verdict is_close(const Numbers& got, const Numbers& want, double absolute, double relative) {
  return is_within(got, want, [&](Int position) {
    return absolute + (relative * std::abs(want.values[want.repeats ? 0 : position]));
  });
}

Verdict is_within_ulps(const Numbers& got, const Values& want, DType dtype, double ulps) {
  return compare(got, want, [&](double a, double b, Int /*position*/) {
    return std::abs(a - b) <= ulps * ulp(b, dtype) || is_same(a, rounded(b, dtype));
  });
}

Verdict is_close_in_norm(const Numbers& got, const Values& want, Int width, double relative) {
  if (Verdict special = is_close(got, want, kInf); !special) return special;
  for (Int row = 0; row < std::ssize(want) / width; ++row) {
    double error = 0;
    double norm = 0;
    for (Int k = row * width; k < (row + 1) * width; ++k) {
      if (!std::isfinite(want[k])) continue;
      error += (got.values[k] - want[k]) * (got.values[k] - want[k]);
      norm += want[k] * want[k];
    }
    if (error <= relative * relative * norm) continue;
    std::ostringstream complaint;
    complaint << "row " << row << " is off by " << std::sqrt(error / norm) << " of its norm";
    return {complaint.str()};
  }
  return {};
}

}  // namespace pto::test
