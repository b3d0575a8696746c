// The product of two tiles. A kernel with no grid runs its body once.
#include <cstdio>

#include <pto/pto.hpp>
#include <pto/testing.hpp>

#include "examples/support/example.hpp"
#include "examples/support/host.hpp"

using namespace pto;

namespace {

const auto multiply =
    kernel("multiply", [](In<FP16, 64, 32> a, In<FP16, 32, 48> b, Out<FP32, 64, 48> c) {
      Tile<64, 32, FP16> left = load<64, 32>(a, {0, 0});
      Tile<32, 48, FP16> right = load<32, 48>(b, {0, 0});
      // Shapes are types, so `matmul(right, left)` does not compile. 16-bit factors are summed in
      // FP32.
      Tile<64, 48, FP32> product = matmul(left, right);
      store(product, {0, 0}, c);
    });

void show_product(const Device& device) {
  const Tensor<FP16> a = testing::randn<FP16>(device, {64, 32}, 1);
  const Tensor<FP16> b = testing::randn<FP16>(device, {32, 48}, 2);
  const Tensor<FP32> c{device, {64, 48}};
  multiply(device, a, b, c);

  testing::assert_close(c, host::product(a, b), {.rtol = 1e-4, .atol = 1e-4});
  std::puts("The 64 x 32 x 48 product is within 1e-4 of FP64.");
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv, "The product of two tiles", show_product);
}
