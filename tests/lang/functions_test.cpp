// Powers, clamps, masks of bits and random floats.
#include <numeric>

#include "tests/support/test.hpp"

namespace pto::test {
namespace {

template <class T>
void powers(In<T, N> x, In<T, N> y, Out<T, N> out, Out<T, N> cubes) {
  store(pow(load<1, N>(x, {0}), load<1, N>(y, {0})), {0}, out);
  store(pow(load<1, N>(x, {0}), 3), {0}, cubes);
}

DEVICE_TEST("pow is C's, at its corners too", "[elementwise]") {
  Values numbers = {0,  -0.0,    1,      -1,   0.5,    -0.5, 2,     -2,  3,
                    -3, 1.0001F, 1e-30F, 7e9F, 100.25, kInf, -kInf, kNaN};
  for (const double number : normal(30, 1, 5)) numbers.push_back(number);
  const Int n = std::ssize(numbers);
  const Values x = tabulate(n, n, [&](Int i, Int) { return numbers[i]; });
  const Values y = tabulate(n, n, [&](Int, Int j) { return numbers[j]; });
  for_types<FP64, FP32>(device, [&]<class T>(T) {
    const Tensor<T> out{device, {n * n}}, cubes = out;
    kernel("pow", powers<T>)(device, tensor_of<T>(device, {n * n}, x),
                             tensor_of<T>(device, {n * n}, y), out, cubes);
    const auto exact = [&](double base, double exponent) {
      return rounded(std::pow<long double>(base, exponent), T::dtype);
    };
    CHECK(is_within_ulps(out, tabulate(1, n * n, [&](Int, Int k) { return exact(x[k], y[k]); }),
                         T::dtype, 4));
    CHECK(is_within_ulps(cubes, tabulate(1, n * n, [&](Int, Int k) { return exact(x[k], 3); }),
                         T::dtype, 4));
  });
}

DEVICE_TEST("clamp keeps NaN, isnan finds it, and a mask of bits may be unsigned",
            "[elementwise]") {
  const auto k = kernel(
      "small", [](In<FP32, 4> x, Out<FP32, 4> clamped, Out<Bool, 4> found, Out<FP32, 4> cut) {
        const auto tile = load<1, 4>(x, {0});
        store(clamp(tile, -1, 2.5), {0}, clamped);
        store(isnan(tile), {0}, found);
        store(bitcast<FP32>(bitcast<INT32>(tile) & 0xffff0000), {0}, cut);
      });
  const Tensor<FP32> clamped{device, {4}}, cut = clamped;
  const Tensor<Bool> found{device, {4}};
  k(device, tensor_of<FP32>(device, {4}, {-kInf, -1.001, kNaN, 3}), clamped, found, cut);
  CHECK(is_equal(clamped, {-1, -1, kNaN, 2.5}));
  CHECK(is_equal(found, {0, 0, 1, 0}));
  CHECK(is_equal(cut, {-kInf, -1, kNaN, 3}));
  const auto too_wide =
      kernel("too_wide", [](InOut<INT32, 1> x) { write(read(x, {0}) & 0x100000000, {0}, x); });
  CHECK(throws([&] { std::ignore = too_wide.ir(); }, {"4294967296 does not fit INT32"}));
}

double mean_of(const Values& values, const std::function<double(double)>& f) {
  return std::transform_reduce(values.begin(), values.end(), 0.0, std::plus{}, f) /
         static_cast<double>(values.size());
}

DEVICE_TEST("random floats have their distributions, and come from the documented bits", "[lang]") {
  const auto k = kernel("draw", [](Index seed, Out<FP32, N, V> uniform, Out<FP32, N, V> normal,
                                   Out<FP32, N, V> by_hand) {
    for (Index i : grid(size(N))) {
      store(random_uniform<1, V>(seed, i), {i, 0}, uniform);
      store(random_normal<1, V>(seed, i), {i, 0}, normal);
      store(cast<FP32>(random<1, V>(seed, seed >> 32, 0, 0, i, 0) & 0xffffff) * 0x1p-24, {i, 0},
            by_hand);
    }
  });
  const Tensor<FP32> uniform{device, {8, 2048}}, normal = uniform, by_hand = uniform;
  k(device, Int{5} << 33, uniform, normal, by_hand);
  CHECK(is_identical(uniform, by_hand));
  CHECK(is_close({mean_of(values_of(uniform), [](double u) { return u; })}, 0.5, 0.01));
  const Values z = values_of(normal);
  CHECK(
      is_close({mean_of(z, [](double v) { return v; }), mean_of(z, [](double v) { return v * v; }),
                mean_of(z, [](double v) { return v > 1 ? 1 : 0; })},
               {0, 1, 0.1587}, 0.04));
  CHECK_FALSE(is_equal(normal.slice(0, 0, 1), normal.slice(0, 1, 2)));
}

}  // namespace
}  // namespace pto::test
