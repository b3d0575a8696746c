// A program written against commit 13d44d5 may use names that pto has taken up since.
#include "tests/support/test.hpp"

// NOLINTNEXTLINE(google-build-using-namespace)
using namespace pto;

namespace {

struct ScanOptions {
  int scale = 2;
};

// Each differs from pto's, so that the result shows whose was called.
template <class X>
auto log2(const X& x) {
  return x + 1;
}

auto expm1(const TileLike auto& x) { return x + 10; }

template <class X>
auto isnan(const X& x) {
  return x + 100;
}

template <class X, class Exponent>
auto pow(const X& x, const Exponent& exponent) {
  return x * exponent;
}

const auto clamp = kernel("clamp", [](InOut<FP32, 1> t) {
  Tile<1, 1, FP32> x = load<1, 1>(t, {0});
  x = pow(x, ScanOptions{}.scale);
  store(isnan(expm1(log2(x))), {0}, t);
});

TEST_CASE("a program's own functions and kernels keep their names", "[released]") {
  const Device device{"ref"};
  const Tensor<FP32> x{device, {1}, {3}};
  clamp(device, x);
  CHECK(test::is_equal(x, 117));
}

}  // namespace
