// The 8-bit floats: their values, casts and products.
#include <pto/host/dlpack.hpp>

#include "tests/support/gemm.hpp"

namespace pto::test {
namespace {

/// The number that a pattern of bits stands for, from the definition of each format.
double decoded(int bits, DType dtype) {
  const int fraction_bits = dtype == DType::FP8_E4M3 ? 3 : 2;
  const int size = bits & 0x7f;
  const int exponent = size >> fraction_bits;
  const double fraction = std::ldexp(size - (exponent << fraction_bits), -fraction_bits);
  const int bias = dtype == DType::FP8_E4M3 ? 7 : 15;
  double value = std::ldexp(exponent > 0 ? 1 + fraction : fraction, std::max(exponent, 1) - bias);
  if (size == 0x7f || (dtype == DType::FP8_E5M2 && size > 0x7c)) value = kNaN;
  if (dtype == DType::FP8_E5M2 && size == 0x7c) value = kInf;
  return size == bits ? value : -value;
}

template <class From, class To>
Values cast_all(const Device& device, const Values& values, RoundMode mode = RoundMode::none) {
  const Tensor<To> out{device, {std::ssize(values)}};
  kernel("cast", [mode](In<From, N> from, Out<To, N> to) {
    for (const Index i : grid(range(0, size(N), 512)))
      store(cast<To>(load<1, 512>(from, {i}), mode), {i}, to);
  })(device, tensor_of<From>(device, {std::ssize(values)}, values), out);
  return values_of(out);
}

DEVICE_TEST("every pattern of FP8 has its format's value", "[elementwise]") {
  for_types<FP8_E4M3, FP8_E5M2>(device, [&]<class T>(T) {
    const Tensor<UINT8> bits = tensor_of<UINT8>(device, {256}, counting(256));
    const TensorView<T> view{device, bits.data(), {256}};
    const Values want =
        tabulate(1, 256, [](Int, Int k) { return decoded(static_cast<int>(k), T::dtype); });
    CHECK(is_identical(view, want));
    const Tensor<FP32> wide{device, {256}};
    const Tensor<BF16> half{device, {256}};
    kernel("widen", [](In<T, 256> from, Out<FP32, 256> to, Out<BF16, 256> other) {
      store(cast<FP32>(load<1, 256>(from, {0})), {0}, to);
      store(cast<BF16>(load<1, 256>(from, {0})), {0}, other);
    })(device, view, wide, half);
    CHECK(is_identical(wide, want));
    CHECK(is_identical(half, want));
  });
}

DEVICE_TEST("a cast to FP8 takes the nearest number, and the even one at a tie", "[elementwise]") {
  for_types<FP8_E4M3, FP8_E5M2>(device, [&]<class T>(T) {
    Values given;
    Values want;
    for (int bits = 0; std::isfinite(decoded(bits + 1, T::dtype)); ++bits) {
      for (const double sign : {1, -1}) {
        const double below = sign * decoded(bits, T::dtype);
        const double above = sign * decoded(bits + 1, T::dtype);
        const double tie = (below + above) / 2;
        given.insert(given.end(), {below, tie * (1 - 0x1p-20), tie, tie * (1 + 0x1p-20)});
        want.insert(want.end(), {below, below, bits % 2 == 0 ? below : above, above});
      }
    }
    CHECK(is_identical(cast_all<FP32, T>(device, given), want));
    if (supports(device, DType::FP64)) CHECK(is_identical(cast_all<FP64, T>(device, given), want));
  });
}

// These are PyTorch 2.16's results.
DEVICE_TEST("E4M3 saturates, and E5M2 overflows", "[elementwise]") {
  const Values large = {464, 465, 57344, 61439, 61440, -1e9, kInf, -kInf, kNaN, 1e-40};
  CHECK(is_equal(cast_all<FP32, FP8_E4M3>(device, large),
                 {448, 448, 448, 448, 448, -448, 448, -448, kNaN, 0}));
  CHECK(is_equal(cast_all<FP32, FP8_E5M2>(device, large),
                 {448, 448, 57344, 57344, kInf, -kInf, kInf, -kInf, kNaN, 0}));
  CHECK(is_equal(cast_all<FP32, FP8_E4M3>(device, {17, -17, 449, 1e9}, RoundMode::ceil),
                 {18, -16, 448, 448}));
  CHECK(is_equal(cast_all<INT32, FP8_E4M3>(device, {19, -17, 1000}, RoundMode::trunc),
                 {18, -16, 448}));
  CHECK(is_equal(cast_all<FP8_E5M2, FP8_E4M3>(device, {1.25, 1024, 0x1p-12}), {1.25, 448, 0}));
  CHECK(is_equal(cast_all<FP8_E4M3, INT8>(device, {-2.5, 448}), {-2, 127}));
}

DEVICE_TEST("FP8 tiles can be filled, chosen, transposed and summed", "[lang]") {
  const Matrix x = exact_matrix(20, 30, 1);
  const Tensor<FP8_E4M3> turned{device, {32, 32}};
  const Tensor<FP32> sums{device, {32}};
  kernel("move", [](In<FP8_E4M3, M, N> from, Out<FP8_E4M3, 32, 32> to, Out<FP32, 32> totals) {
    const auto tile = load<32, 32>(from, {0, 0}, {.fill = 1.5});
    store(transpose(where(cast<FP32>(tile) < 0, 0, tile)), {0, 0}, to);
    store(row_sum(tile), {0}, totals);
  })(device, tensor_of<FP8_E4M3>(device, x), turned, sums);
  const Matrix filled = x.block(0, 0, 32, 32, 1.5);
  CHECK(is_equal(turned, filled.map([](double y) { return std::max(y, 0.0); }).transposed()));
  CHECK(is_equal(sums, filled.row_sums()));
}

TEST_CASE("FP8 tensors refuse what they cannot hold, and cross DLPack", "[host]") {
  const Device device{"ref"};
  const Tensor<FP8_E4M3> x{device, {2}, {0.3, -460}};
  CHECK(is_equal(x, {0.3125, -448}));
  CHECK(throws([&] { x.assign({1, 500}); }, {"500", "FP8_E4M3"}));
  CHECK(throws([&] { x.fill(kInf); }, {"inf", "FP8_E4M3"}));
  DLManagedTensor* const shared = to_dlpack(x);
  CHECK(shared->dl_tensor.dtype.code == 10);
  CHECK(is_equal(from_dlpack<FP8_E4M3>(shared->dl_tensor), {0.3125, -448}));
  CHECK(throws([&] { from_dlpack<FP8_E5M2>(shared->dl_tensor); }, {"FP8_E5M2", "code 12"}));
  shared->deleter(shared);
}

DEVICE_TEST("FP8 products are summed in FP32", "[matrix]") {
  constexpr Storage kByColumns{.by_columns = true};
  CHECK(multiplies(device, tiled<FP8_E4M3, 64, 64, 64>(), {70, 80, 208, {}, kByColumns}));
  CHECK(multiplies(device, tiled<FP8_E4M3, 64, 64, 64>(), {70, 80, 131}));
  if (device.traits().kind == Device::Traits::Kind::npu) return;
  CHECK(multiplies(device, tiled<FP8_E4M3, 128, 256, 256>(), {130, 260, 528, {}, kByColumns}));

  // Beside 65536, the tensor cores' own sum would lose every later term.
  const Matrix a{64, 4096, [](Int, Int k) { return k == 0 ? 256 : (k < 128 ? 0 : 0.5); }};
  const Tensor<FP8_E4M3> factor = tensor_of<FP8_E4M3>(device, a);
  const Tensor<FP32> out{device, {64, 64}};
  tiled<FP8_E4M3, 64, 64, 64>()(device, factor, factor.permute({1, 0}), out);
  CHECK(is_equal(out, 65536 + 992));
}

DEVICE_TEST("the two FP8 types multiply each other", "[matrix]") {
  const Matrix a =
      exact_matrix(64, 96, 1).map([](double x) { return x * 1.5 * (std::abs(x) < 3 ? 1 : 0); });
  const Matrix b = exact_matrix(96, 32, 2);
  const auto mixed =
      kernel("mixed", [](In<FP8_E5M2, 64, K> x, In<FP8_E4M3, K, 32> y, Out<FP32, 64, 32> out) {
        store(matmul(load<64, K>(x, {0, 0}), load<K, 32>(y, {0, 0})), {0, 0}, out);
      });
  for (const bool by_columns : {false, true}) {
    const Tensor<FP32> out{device, {64, 32}};
    mixed(device, tensor_of<FP8_E5M2>(device, a), Stored<FP8_E4M3>{device, b, {by_columns}}.view(),
          out);
    CHECK(is_equal(out, a * b));
  }
}

}  // namespace
}  // namespace pto::test
