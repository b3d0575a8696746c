// Element-wise work on a matrix. Operators take tiles of one shape, or a tile and a scalar, and a
// whole expression becomes one loop with no temporaries.
#include <cstdio>

#include <pto/pto.hpp>
#include <pto/testing.hpp>

#include "examples/support/example.hpp"
#include "examples/support/host.hpp"

using namespace pto;

namespace {

constexpr Dim<"M"> M;
constexpr Dim<"N"> N;

// A Scalar parameter can change from launch to launch without another compilation.
const auto blend = kernel(
    "blend", [](In<FP32, M, N> a, In<BF16, M, N> b, Scalar<FP32> scale, Out<FP32, M, N> out) {
      for (auto [i, j] : grid(range(0, size(M), 32), range(0, size(N), 64))) {
        auto x = load<32, 64>(a, {i, j});
        // Element types never mix by themselves.
        auto y = cast<FP32>(load<32, 64>(b, {i, j}));
        store(where(x > y, (x + y) * scale, x * y - 1), {i, j}, out);
      }
    });

void show_blend(const Device& device) {
  const Tensor<FP32> a = testing::randn<FP32>(device, {100, 150}, 1);
  const Tensor<BF16> b = testing::randn<BF16>(device, {100, 150}, 2);
  const Tensor<FP32> out{device, {100, 150}};
  for (const double scale : {2.0, -0.5}) {
    blend(device, a, b, scale, out);

    const auto formula = [&](double x, double y) { return x > y ? (x + y) * scale : (x * y) - 1; };
    testing::assert_close(out, host::each(a, b, formula));
    std::printf("With the scale %g, the result is within 1e-5 of FP64.\n", scale);
  }
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv, "Element-wise operations and scalars", show_blend);
}
