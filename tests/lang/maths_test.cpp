// The error bounds of the maths functions, against the C library in extended precision.
#include <numbers>

#include "tests/support/test.hpp"

namespace pto::test {
namespace {

struct Function {
  const char* name;
  long double (*exact)(long double);
};

constexpr int kFunctionCount = 15;
constexpr Function kFunctions[kFunctionCount] = {
    {"exp", [](long double x) { return std::exp(x); }},
    {"exp2", [](long double x) { return std::exp2(x); }},
    {"log", [](long double x) { return std::log(x); }},
    {"sqrt", [](long double x) { return std::sqrt(x); }},
    {"rsqrt", [](long double x) { return 1 / std::sqrt(x); }},
    {"recip", [](long double x) { return 1 / x; }},
    {"tanh", [](long double x) { return std::tanh(x); }},
    {"sin", [](long double x) { return std::sin(x); }},
    {"cos", [](long double x) { return std::cos(x); }},
    {"erf", [](long double x) { return std::erf(x); }},
    {"sigmoid", [](long double x) { return 1 / (1 + std::exp(-x)); }},
    {"log1p", [](long double x) { return std::log1p(x); }},
    {"erfc", [](long double x) { return std::erfc(x); }},
    {"log2", [](long double x) { return std::log2(x); }},
    {"expm1", [](long double x) { return std::expm1(x); }}};

template <class T>
void every_function(In<T, V> in, Out<T, kFunctionCount, V> out) {
  for (const Index first : grid(range(0, size(V), 256))) {
    const auto x = load<1, 256>(in, {first});
    const Tile<1, 256, T> results[] = {exp(x),     exp2(x),  log(x),  sqrt(x), rsqrt(x),
                                       recip(x),   tanh(x),  sin(x),  cos(x),  erf(x),
                                       sigmoid(x), log1p(x), erfc(x), log2(x), expm1(x)};
    for (int row = 0; row < kFunctionCount; ++row) store(results[row], {row, first}, out);
  }
}

/// Every binade, the ranges where exp over- and underflows, and the zeros of log, sin and cos.
Values arguments_for(DType dtype) {
  Values magnitudes = {0, kInf, kNaN};
  const int per_binade = dtype == DType::FP64 ? 3 : 24;
  for (double power = ulp(0, dtype); std::isfinite(rounded(power, dtype)); power *= 2)
    for (int k = 0; k < per_binade; ++k)
      magnitudes.push_back(power * (1 + std::fmod(k * std::numbers::phi, 1.0)));
  for (int k = 1; k <= 2000; ++k) {
    magnitudes.insert(magnitudes.end(), {k * 0.00137, k * 0.0757, 700 + (k * 0.1903),
                                         k * std::numbers::pi / 2, k * k * std::numbers::pi});
    if (k <= 50)
      magnitudes.insert(magnitudes.end(), {1 + (k * ulp(1, dtype)), 1 - (k * ulp(0.5, dtype))});
  }
  Values arguments;
  for (const double magnitude : magnitudes)
    arguments.insert(arguments.end(), {rounded(magnitude, dtype), -rounded(magnitude, dtype)});
  return arguments;
}

DEVICE_TEST("each maths function is within 4 ulp over its whole range", "[elementwise]") {
  for_float_types(device, [&]<class T>(T) {
    const Values arguments = arguments_for(T::dtype);
    const Int count = std::ssize(arguments);
    const Tensor<T> out{device, {kFunctionCount, count}};
    kernel("every_function", every_function<T>)(device, tensor_of<T>(device, {count}, arguments),
                                                out);
    for (int row = 0; row < kFunctionCount; ++row) {
      INFO(kFunctions[row].name);
      const Values want = tabulate(1, count, [&](Int, Int k) {
        return static_cast<double>(kFunctions[row].exact(arguments[k]));
      });
      CHECK(is_within_ulps(out.slice(0, row, row + 1), want, T::dtype, 4));
    }
  });
}

DEVICE_TEST("functions of a scalar meet the same bound", "[elementwise]") {
  const auto of_scalar = kernel("of_scalar", [](Scalar<FP32> x, Out<FP32, kFunctionCount> out) {
    const Scalar<FP32> results[] = {exp(x),     exp2(x),  log(x),  sqrt(x), rsqrt(x),
                                    recip(x),   tanh(x),  sin(x),  cos(x),  erf(x),
                                    sigmoid(x), log1p(x), erfc(x), log2(x), expm1(x)};
    for (int k = 0; k < kFunctionCount; ++k) write(results[k], {k}, out);
  });
  const Tensor<FP32> out{device, {kFunctionCount}};
  for (const double x : {0.0, 0x1p-140, 0.75, -100.0, 0x1p100, kInf}) {
    CAPTURE(x);
    of_scalar(device, x, out);
    const Values want = tabulate(
        1, kFunctionCount, [&](Int, Int k) { return static_cast<double>(kFunctions[k].exact(x)); });
    CHECK(is_within_ulps(out, want, DType::FP32, 4));
  }
}

DEVICE_TEST("the exponential of a row difference d is within 4 + 2|d| ulp", "[elementwise]") {
  const auto expdif = kernel("expdif", [](In<FP32, 2, V> x, In<FP32, 2> top, Out<FP32, 2, V> out) {
    store(row_expand_expdif(load<2, V>(x, {0, 0}), load<2, 1>(top, {0})), {0, 0}, out);
  });
  constexpr Int kCount = 4000;
  const Values tops = {0, 1000.25};
  // From below the subnormals to just under overflow, then the infinities and NaN.
  const Values x = tabulate(2, kCount, [&](Int row, Int k) {
    if (k < 3) return std::array{-kInf, kInf, kNaN}[k];
    return rounded(tops[row] - 110 + (0.0496 * static_cast<double>(k)), DType::FP32);
  });
  const Tensor<FP32> out{device, {2, kCount}};
  expdif(device, tensor_of<FP32>(device, {2, kCount}, x), tensor_of<FP32>(device, {2}, tops), out);

  const auto difference = [&](Int k) { return x[k] - tops[k / kCount]; };
  const Values want = tabulate(1, 2 * kCount, [&](Int, Int k) { return std::exp(difference(k)); });
  CHECK(is_within(out, want, [&](Int k) {
    return want[k] == 0 ? 0 : (4 + (2 * std::abs(difference(k)))) * ulp(want[k], DType::FP32);
  }));
}

DEVICE_TEST("so is that of a difference from the row's own maximum", "[elementwise]") {
  const auto decay = kernel("decay", [](In<FP32, V> x, Out<FP32, V> out) {
    const auto row = load<1, V>(x, {0});
    store(row_expand_expdif(row, row_max(row)), {0}, out);
  });
  constexpr Int kCount = 4000;
  Values x = tabulate(
      1, kCount, [](Int, Int k) { return rounded(-0.028 * static_cast<double>(k), DType::FP32); });
  x[1] = -kInf;
  x[2] = -0x1p100;
  const Tensor<FP32> out{device, {kCount}};
  decay(device, tensor_of<FP32>(device, {kCount}, x), out);

  const Values want = tabulate(1, kCount, [&](Int, Int k) { return std::exp(x[k]); });
  CHECK(is_within(out, want, [&](Int k) {
    return want[k] == 0 ? 0 : (4 - (2 * x[k])) * ulp(want[k], DType::FP32);
  }));
}

DEVICE_TEST("approximate functions stay near the exact ones", "[elementwise]") {
  const auto approximate =
      kernel("approximate", every_function<FP32>, {.approximate_functions = true});
  const Values x = tabulate(1, 96, [](Int, Int k) { return static_cast<double>(k + 1) / 32; });
  const Tensor<FP32> out{device, {kFunctionCount, 96}};
  approximate(device, tensor_of<FP32>(device, {96}, x), out);
  const Values want = tabulate(kFunctionCount, 96, [&](Int row, Int k) {
    return static_cast<double>(kFunctions[row].exact(x[k]));
  });
  CHECK(is_close(out, want, 1e-5, 1e-3));
}

}  // namespace
}  // namespace pto::test
