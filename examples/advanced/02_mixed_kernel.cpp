// Matrix and vector work in one kernel: a product, a softmax of it, and a product of that. On a
// vector/cube core a tile crosses between the two kinds of core twice, and the compiler adds the
// moves and the flags. On `sim` this prints them.
#include <cstdio>

#include <pto/pto.hpp>
#include <pto/testing.hpp>

#include "examples/support/example.hpp"
#include "examples/support/host.hpp"

using namespace pto;

namespace {

constexpr Dim<"M"> M;

const auto mix = kernel(
    "mix",
    [](In<FP32, M, 64> x, In<FP32, 64, 32> router, In<FP32, 32, 64> experts, Out<FP32, M, 64> y) {
      for (Index i : grid(range(0, size(M), 32))) {
        // On the cube.
        Tile<32, 32, FP32> scores = matmul(load<32, 64>(x, {i, 0}), load<64, 32>(router, {0, 0}));
        // On a vector core.
        auto e = row_expand_expdif(scores, row_max(scores));
        Tile<32, 32, FP32> shares = row_expand_div(e, row_sum(e));
        // On the cube again.
        store(matmul(shares, load<32, 64>(experts, {0, 0})), {i, 0}, y);
      }
    },
    {.double_buffering = false});

void show_mixture(const Device& device) {
  const Tensor<FP32> x = testing::randn<FP32>(device, {80, 64}, 1);
  const Tensor<FP32> router = testing::randn<FP32>(device, {64, 32}, 2);
  const Tensor<FP32> experts = testing::randn<FP32>(device, {32, 64}, 3);
  const Tensor<FP32> y{device, {80, 64}};
  mix(device, x, router, experts, y);
  if (device.name().starts_with("sim"))
    std::puts(mix.source(device, x, router, experts, y).c_str());

  const host::Matrix want = host::product(host::softmax(host::product(x, router)), experts);
  testing::assert_close(y, want, {.rtol = 1e-4, .atol = 1e-4});
  std::puts("softmax(x * router) * experts is within 1e-4 of FP64.");
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv, "Cube and vector work in one kernel", show_mixture);
}
