// Making test data and judging results. None of it uses the rounding or comparisons of pto itself.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <limits>
#include <string>
#include <vector>

#include <pto/host/tensor.hpp>

namespace pto::test {

using Int = std::int64_t;
using Values = std::vector<double>;

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// True if there is no complaint. CHECK prints the complaint.
struct Verdict {
  std::string complaint;

  explicit operator bool() const { return complaint.empty(); }
};

std::ostream& operator<<(std::ostream& stream, const Verdict& verdict);

template <Element T>
Values values_of(const TensorView<T>& view);

template <Element T>
Tensor<T> tensor_of(const Device& device, const Dimensions& shape, const Values& values);

template <Element T>
Tensor<T> filled(const Device& device, const Dimensions& shape, double value) {
  return tensor_of<T>(device, shape, Values(detail::element_count(shape), value));
}

/// Row-major values of `element(row, col)`.
Values tabulate(Int rows, Int cols, const std::function<double(Int, Int)>& element);
/// first, first + 1, and so on.
Values counting(Int count, double first = 0);
/// Integers from -8 to 8, whose sums and products are exact in any order.
Values small_integers(Int count, unsigned seed);
/// Normally distributed, and exact in FP32.
Values normal(Int count, unsigned seed, double deviation = 1);

/// The nearest number of a float type, with ties to even.
double rounded(long double value, DType dtype);
/// The spacing of a float type's numbers around `value`.
double ulp(double value, DType dtype);

/// A tensor's elements or a list of numbers; or one number that stands for every element.
struct Numbers {
  Values values;
  bool repeats = false;

  template <Element T>
  Numbers(const TensorView<T>& view) : values(values_of(view)) {}
  Numbers(Values list) : values(std::move(list)) {}
  Numbers(std::initializer_list<double> list) : values(list) {}
  Numbers(double every) : values{every}, repeats(true) {}
};

// In each of these an infinity matches only itself, and NaN matches only NaN.
Verdict is_within(const Numbers& got, const Numbers& want,
                  const std::function<double(Int position)>& allowed_error);
Verdict is_equal(const Numbers& got, const Numbers& want);
/// Also tells -0 from 0.
Verdict is_identical(const Numbers& got, const Numbers& want);
Verdict is_close(const Numbers& got, const Numbers& want, double absolute, double relative = 0);
Verdict is_within_ulps(const Numbers& got, const Values& want, DType dtype, double ulps);
/// The error of each row relative to its norm, which zeros cannot pass however small the row is.
Verdict is_close_in_norm(const Numbers& got, const Values& want, Int width, double relative);

}  // namespace pto::test
