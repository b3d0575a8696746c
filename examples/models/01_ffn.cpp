// A SwiGLU feed-forward block, (silu(x * gate) * (x * up)) * down, in one kernel. The hidden layer
// is made a slice at a time and used at once, so it never exists in memory.
#include <cstdio>

#include <pto/pto.hpp>
#include <pto/testing.hpp>

#include "examples/support/example.hpp"
#include "examples/support/host.hpp"

using namespace pto;

namespace {

constexpr Dim<"tokens"> M;
constexpr Dim<"hidden"> H;

const auto ffn = kernel("ffn", [](In<FP32, M, 64> x, In<FP32, 64, H> gate, In<FP32, 64, H> up,
                                  In<FP32, H, 64> down, Out<FP32, M, 64> y) {
  for (Index i : grid(range(0, size(M), 32))) {
    auto tokens = load<32, 64>(x, {i, 0});
    Tile<32, 64, FP32> acc = zeros<32, 64, FP32>();
    for (Index h : range(0, size(H), 64)) {
      auto g = matmul(tokens, load<64, 64>(gate, {0, h}));
      auto u = matmul(tokens, load<64, 64>(up, {0, h}));
      acc = matmul_acc(acc, g * sigmoid(g) * u, load<64, 64>(down, {h, 0}));
    }
    store(acc, {i, 0}, y);
  }
});

void show_block(const Device& device) {
  const Tensor<FP32> x = testing::randn<FP32>(device, {50, 64}, 1);
  const Tensor<FP32> gate = testing::randn<FP32>(device, {64, 172}, 2);
  const Tensor<FP32> up = testing::randn<FP32>(device, {64, 172}, 3);
  const Tensor<FP32> down = testing::randn<FP32>(device, {172, 64}, 4);
  const Tensor<FP32> y{device, {50, 64}};
  ffn(device, x, gate, up, down, y);

  const host::Matrix hidden = host::swiglu(host::product(x, gate), host::product(x, up));
  testing::assert_close(y, host::product(hidden, down), {.atol = 1e-2});
  std::puts("The block's outputs, of about 600, are within 0.01 of FP64.");
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv, "A fused SwiGLU feed-forward block", show_block);
}
