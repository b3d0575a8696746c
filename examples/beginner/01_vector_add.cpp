// A first kernel: load two tiles, add them, and store the sum.
#include <cstdio>
#include <functional>

#include <pto/pto.hpp>
#include <pto/testing.hpp>

#include "examples/support/example.hpp"
#include "examples/support/host.hpp"

using namespace pto;

namespace {

// A length that each launch takes from its arguments.
constexpr Dim<"N"> N;

// The lambda runs once, to be recorded. What it did to tiles is then compiled for the device.
const auto vector_add = kernel("vector_add", [](In<FP32, N> a, In<FP32, N> b, Out<FP32, N> out) {
  // The iterations of a grid are independent, so they run in any order, on any core.
  for (Index i : grid(range(0, size(N), 256))) {
    Tile<1, 256, FP32> x = load<1, 256>(a, {i});
    Tile<1, 256, FP32> y = load<1, 256>(b, {i});
    // The last tile reaches past the end. Only its valid part is loaded and stored.
    store(x + y, {i}, out);
  }
});

void show_sum(const Device& device) {
  const Tensor<FP32> a = testing::randn<FP32>(device, {1000}, 1);
  const Tensor<FP32> b = testing::randn<FP32>(device, {1000}, 2);
  const Tensor<FP32> out{device, {1000}};
  vector_add(device, a, b, out);

  testing::assert_close(out, host::each(a, b, std::plus{}));
  std::puts("All 1000 sums match the host's.");
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv, "The sum of two vectors", show_sum);
}
