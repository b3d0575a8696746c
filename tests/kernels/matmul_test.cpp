#include <numbers>

#include "tests/support/matrices.hpp"
#include "tests/support/test.hpp"

namespace pto::test {
namespace {

using kernels::Activation;

double activated(double x, Activation activation) {
  switch (activation) {
    case Activation::relu: return std::max(x, 0.0);
    case Activation::gelu: return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case Activation::gelu_tanh:
      return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + (0.044715 * x * x * x)))) /
             2;
    case Activation::silu: return x / (1 + std::exp(-x));
    default: return x;
  }
}

/// Exact, but for the one rounding to `Result`. The factors repeat, so the host has little to do.
template <class T, class Result>
Verdict multiplies(const Device& device, Int rows, Int cols, Int depth, const Storage& right = {}) {
  const Matrix a = exact_matrix(67, depth, 1);
  const Matrix b = exact_matrix(depth, 71, 2);
  const Stored<Result> out{device, Matrix{rows, cols, Values(rows * cols, 7)}, {.gap = 16}};
  kernels::matmul(device, tensor_of<T>(device, a.repeated(rows, depth)),
                  Stored<T>{device, b.repeated(depth, cols), right}.view(), out.view());
  const Matrix want =
      (a * b).map([](double x) { return FloatElement<Result> ? rounded(x, Result::dtype) : x; });
  return out.holds(want.repeated(rows, cols));
}

DEVICE_TEST("matmul takes every pair of types", "[matrix]") {
  for_float_types(device, [&]<class T>(T) { CHECK(multiplies<T, T>(device, 70, 80, 144)); });
  CHECK(multiplies<FP16, FP32>(device, 70, 80, 144));
  CHECK(multiplies<BF16, FP32>(device, 70, 80, 144));
  CHECK(multiplies<INT8, INT32>(device, 70, 80, 144));
}

DEVICE_TEST("matmul takes odd sizes, vectors and a transposed weight", "[matrix]") {
  CHECK(multiplies<BF16, BF16>(device, 33, 65, 131));
  CHECK(multiplies<BF16, BF16>(device, 1, 80, 144));
  CHECK(multiplies<BF16, BF16>(device, 70, 80, 144, {.by_columns = true}));
  CHECK(multiplies<FP32, FP32>(device, 70, 1, 131));
  for (const Int depth : {0, 1, 131, 1024}) {
    CHECK(multiplies<BF16, FP32>(device, 1, 80, depth, {.by_columns = true}));
    CHECK(multiplies<INT8, INT32>(device, 1, 80, depth, {.by_columns = true}));
  }
}

DEVICE_TEST("matmul takes a few rows of a deep product", "[matrix]") {
  for (const Int rows : {2, 16, 17, 32, 33}) {
    CAPTURE(rows);
    CHECK(multiplies<BF16, BF16>(device, rows, 72, 520, {.by_columns = true}));
    CHECK(multiplies<FP16, FP32>(device, rows, 71, 301));
  }
}

DEVICE_TEST("matmul is right at the sizes that get its largest tiles", "[matrix]") {
  require_compiler(device);
  CHECK(multiplies<BF16, BF16>(device, 2200, 2312, 584));
  CHECK(multiplies<BF16, BF16>(device, 2200, 2312, 584, {.by_columns = true}));
  CHECK(multiplies<FP16, FP32>(device, 1300, 1288, 328));
  CHECK(multiplies<BF16, FP32>(device, 1701, 2001, 203));
  CHECK(multiplies<INT8, INT32>(device, 1700, 2000, 400, {.by_columns = true}));
  CHECK(multiplies<FP32, FP32>(device, 1300, 1400, 300));
  CHECK(multiplies<FP64, FP64>(device, 1300, 1400, 300));
  CHECK(multiplies<FP64, FP64>(device, 3, 2101, 2003));
}

DEVICE_TEST("a large matmul takes factors whose lines are not aligned", "[matrix]") {
  require_compiler(device);
  CHECK(multiplies<BF16, BF16>(device, 600, 520, 261, {.by_columns = true}));
  CHECK(multiplies<FP16, FP32>(device, 600, 520, 264, {.lead = 1}));
  CHECK(multiplies<BF16, FP32>(device, 600, 520, 264, {.step = 2}));
  CHECK(multiplies<INT8, INT32>(device, 600, 521, 263, {.by_columns = true, .gap = 3}));
  CHECK(multiplies<INT8, INT32>(device, 600, 521, 263));
  CHECK(multiplies<FP32, FP32>(device, 1100, 301, 263));
}

DEVICE_TEST("matmul repeats a factor that has no batch of its own", "[matrix]") {
  const Matrix a = exact_matrix(3 * 20, 24, 1);
  const Matrix b = exact_matrix(3 * 24, 16, 2);
  const Tensor<BF16> left = tensor_of<BF16>(device, {3, 20, 24}, a.values);
  const Tensor<BF16> right = tensor_of<BF16>(device, {3, 24, 16}, b.values);
  const auto check_batches = [&](const TensorView<BF16>& x, Int x_step, const TensorView<BF16>& y,
                                 Int y_step) {
    const Tensor<FP32> out{device, {3, 20, 16}};
    kernels::matmul(device, x, y, out);
    for (Int n = 0; n < 3; ++n)
      CHECK(is_equal(out.slice(0, n, n + 1),
                     a.block(n * x_step, 0, 20, 24) * b.block(n * y_step, 0, 24, 16)));
  };
  check_batches(left, 20, right, 24);
  check_batches(left.slice(0, 0, 1), 0, right, 24);
  check_batches(left, 20, {device, right.data(), {24, 16}}, 0);
}

DEVICE_TEST("matmul adds its bias, then applies its activation, then rounds", "[matrix]") {
  const auto check_activation = [&]<class T>(T, Activation activation) {
    CAPTURE(detail::name_of(T::dtype), static_cast<int>(activation));
    // Sums are exact, and spread from about -12 to 12.
    const Matrix a = 0.125 * exact_matrix(70, 24, 1);
    const Matrix b = 0.25 * exact_matrix(24, 80, 2);
    const Matrix bias = 0.125 * exact_matrix(1, 80, 3);
    const Tensor<T> biases = tensor_of<T>(device, {80}, bias.values);
    const Tensor<T> out{device, {70, 80}};
    kernels::matmul(device, tensor_of<T>(device, a), tensor_of<T>(device, b), out,
                    {.bias = biases, .activation = activation});
    const Matrix want =
        ((a * b) + bias.repeated(70, 80)).map([&](double x) { return activated(x, activation); });
    // Far below zero the result is a difference of nearly equal numbers, in any library.
    const double roundings = detail::is_half(T::dtype) ? 1 : 8;
    CHECK(is_within(out, want, [&](Int k) {
      return (roundings * ulp(want.values[k], T::dtype)) + (4 * ulp(1, accum_t<T>::dtype));
    }));
  };
  for (const Activation activation : {Activation::none, Activation::relu, Activation::gelu,
                                      Activation::gelu_tanh, Activation::silu}) {
    check_activation(FP32{}, activation);
    if (activation >= Activation::gelu) check_activation(BF16{}, activation);
  }
  for_types<FP64, FP16>(device, [&](auto type) { check_activation(type, Activation::gelu); });
}

DEVICE_TEST("matmul adds into its output, and rounds once", "[matrix]") {
  const Matrix a = exact_matrix(70, 144, 1);
  const Matrix b = exact_matrix(144, 80, 2);
  const Matrix before = 0.25 * exact_matrix(70, 80, 3);
  for_types<FP32, BF16>(device, [&]<class Result>(Result) {
    const Tensor<Result> out = tensor_of<Result>(device, before);
    kernels::matmul(device, tensor_of<BF16>(device, a), tensor_of<BF16>(device, b), out,
                    {.accumulate = true});
    CHECK(
        is_equal(out, ((a * b) + before).map([](double x) { return rounded(x, Result::dtype); })));
  });
}

DEVICE_TEST("TF32 rounds each factor, in whole tiles and in ragged ones", "[matrix]") {
  if (device.name() != "cuda:0") skip("only a GPU has TF32");
  constexpr double kBetween = 1 + 0x1p-11 + 0x1p-13;
  for (const Int side : {256, 2048}) {
    for (const bool by_columns : {false, true}) {
      const Stored<FP32> identity{
          device, Matrix{side, side, [](Int i, Int j) { return i == j ? 1 : 0; }}, {by_columns}};
      const Tensor<FP32> out{device, {side, side}};
      kernels::matmul(device, filled<FP32>(device, {side, side}, kBetween), identity.view(), out,
                      {.tf32 = true});
      CHECK(is_equal(out, 1 + 0x1p-10));
    }
  }
  const Tensor<FP32> x = filled<FP32>(device, {64, 64}, kBetween);
  const Tensor<FP32> gram{device, {64, 64}};
  kernel("ragged",
         [](In<FP32, 64, 64> from, Index depth, Out<FP32, 64, 64> to) {
           const auto rows = load<64, 32>(from, {0, 0}, {.valid_cols = depth});
           store(matmul(rows, transpose(load<64, 32>(from, {0, 0}))), {0, 0}, to);
         },
         {.tf32 = true})(device, x, 1, gram);
  CHECK(is_equal(gram, (1 + 0x1p-10) * (1 + 0x1p-10)));
}

/// Each scale is a power of two, so the result is exact.
template <class A, class B>
Verdict multiplies_scaled(const Device& device, const Dimensions& of_a, const Dimensions& of_b,
                          Int rows = 130) {
  constexpr Int kDepth = 272, kCols = 136;
  const auto powers = [](const Dimensions& shape) {
    return Matrix{shape[0], shape[1], [](Int i, Int j) {
                    return std::ldexp(1, static_cast<int>((i + (2 * j)) % 3) - 1);
                  }};
  };
  const auto scaled = [&](const Matrix& x, const Dimensions& shape) {
    const auto place = [](Int k, Int extent, Int count) {
      return count == extent ? k : std::min(k / 128, count - 1);
    };
    const Matrix scales = powers(shape);
    return Matrix{x.rows, x.cols, [&](Int i, Int j) {
                    return x(i, j) * scales(place(i, x.rows, shape[0]), place(j, x.cols, shape[1]));
                  }};
  };
  const Matrix a = exact_matrix(rows, kDepth, 1);
  const Matrix b = exact_matrix(kDepth, kCols, 2);
  const Tensor<FP32> out = filled<FP32>(device, {rows, kCols}, 1);
  kernels::scaled_matmul(device, tensor_of<A>(device, a),
                         Stored<B>{device, b, {.by_columns = true}}.view(),
                         tensor_of<FP32>(device, powers(of_a)),
                         tensor_of<FP32>(device, powers(of_b)), out, {.accumulate = true});
  return is_equal(out, (scaled(a, of_a) * scaled(b, of_b)).map([](double x) { return x + 1; }));
}

DEVICE_TEST("scaled_matmul takes scales for tensors, lines and blocks", "[matrix]") {
  CHECK(multiplies_scaled<FP8_E4M3, FP8_E4M3>(device, {1, 1}, {1, 1}));
  CHECK(multiplies_scaled<FP8_E5M2, FP8_E4M3>(device, {130, 1}, {1, 136}));
  CHECK(multiplies_scaled<FP8_E4M3, FP8_E4M3>(device, {130, 3}, {3, 2}));
  CHECK(multiplies_scaled<FP8_E4M3, FP8_E5M2>(device, {2, 3}, {1, 136}));
  if (device.name() == "cpu" || device.name() == "cuda:0")
    CHECK(multiplies_scaled<FP8_E4M3, FP8_E4M3>(device, {6200, 3}, {3, 136}, 6200));
}

TEST_CASE("scaled_matmul refuses scales of other shapes", "[matrix]") {
  const Device device{"ref"};
  const Tensor<FP8_E4M3> x{device, {4, 300}};
  const Tensor<FP32> one{device, {1, 1}};
  const Tensor<FP32> out{device, {4, 4}};
  for (const Dimensions& shape : {Dimensions{4}, Dimensions{4, 2}, Dimensions{4, 300}})
    CHECK(throws(
        [&] {
          kernels::scaled_matmul(device, x, x.permute({1, 0}), Tensor<FP32>{device, shape}, one,
                                 out);
        },
        {"a_scales", "[4, 300]", "every 128"}));
  CHECK(throws([&] { kernels::scaled_matmul(device, x, x, one, one, out); },
               {"scaled_matmul", "[4, 300]"}));
}

DEVICE_TEST("an integer matmul takes a bias and relu", "[matrix]") {
  const Matrix a = exact_matrix(20, 48, 1);
  const Matrix b = exact_matrix(48, 32, 2);
  const Tensor<INT32> bias = tensor_of<INT32>(device, {32}, counting(32, -16));
  const Tensor<INT32> out{device, {20, 32}};
  kernels::matmul(device, tensor_of<INT8>(device, a), tensor_of<INT8>(device, b), out,
                  {.bias = bias, .activation = Activation::relu});
  const Matrix sums = (a * b) + Matrix{1, 32, counting(32, -16)}.repeated(20, 32);
  CHECK(is_equal(out, sums.map([](double x) { return std::max(x, 0.0); })));
}

DEVICE_TEST("an FP32 matmul is not rounded to TF32 unless that is allowed", "[matrix]") {
  const Tensor<FP32> a = filled<FP32>(device, {16, 16}, 1 + 0x1p-12);
  const Tensor<FP32> identity =
      tensor_of<FP32>(device, Matrix{16, 16, [](Int i, Int j) { return i == j ? 1 : 0; }});
  const Tensor<FP32> out{device, {16, 16}};
  kernels::matmul(device, a, identity, out, {.tf32 = true});
  CHECK(is_close(out, 1, 0x1p-12));
  kernels::matmul(device, a, identity, out);
  CHECK(is_equal(out, 1.000244140625));
}

DEVICE_TEST("matmul of nothing gives zeros, or nothing", "[matrix]") {
  const Tensor<FP32> out = filled<FP32>(device, {2, 3}, kNaN);
  kernels::matmul(device, Tensor<FP32>{device, {0, 2}}, out, Tensor<FP32>{device, {0, 3}});
  kernels::matmul(device, Tensor<FP32>{device, {2, 0}}, Tensor<FP32>{device, {0, 3}}, out);
  CHECK(is_equal(out, 0));
}

TEST_CASE("matmul refuses what does not fit, and writes nothing", "[matrix]") {
  const Device device{"ref"};
  const auto ones = [&](const Dimensions& shape) { return filled<FP32>(device, shape, 1); };
  const Tensor<FP32> out = filled<FP32>(device, {4, 4}, 7);
  const Tensor<FP32> x = ones({4, 4});
  CHECK(
      throws([&] { kernels::matmul(device, ones({4, 3}), x, out); }, {"[4, 3]", "[4, 4]", line()}));
  CHECK(throws([&] { kernels::matmul(device, ones({4}), x, out); }, {"matmul", "[4]"}));
  CHECK(throws([&] { kernels::matmul(device, x, ones({4, 5}), out); }, {"out", "[4, 5]"}));
  CHECK(throws([&] { kernels::matmul(device, ones({2, 4, 4}), ones({3, 4, 4}), out); },
               {"[3, 4, 4]"}));
  CHECK(throws([&] { kernels::matmul(device, x, x, out, {.bias = ones({3})}); }, {"bias", "[3]"}));
  CHECK(throws([&] { kernels::matmul(device, out, x, out); }, {"out is one of the factors"}));
  CHECK(throws([&] { kernels::matmul(device, x, out.permute({1, 0}), out); }, {"matmul"}));
  CHECK(is_equal(out, 7));
  const Tensor<BF16> wide{device, {600, 1041}};
  const Tensor<BF16> square{device, {521, 521}};
  CHECK(throws(
      [&] { kernels::matmul(device, wide.slice(1, 0, 521), square, wide.slice(1, 520, 1041)); },
      {"overlaps one"}));

  const Tensor<INT8> bytes{device, {4, 4}};
  const Tensor<INT32> sums{device, {4, 4}};
  CHECK(
      throws([&] { kernels::matmul(device, bytes, bytes, sums, {.activation = Activation::silu}); },
             {"integer", "relu"}));
}

}  // namespace
}  // namespace pto::test
