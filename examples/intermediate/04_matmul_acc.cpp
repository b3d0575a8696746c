// A tiled matrix product of any size: a grid over the result, and a loop that accumulates along K.
#include <cstdio>

#include <pto/pto.hpp>
#include <pto/testing.hpp>

#include "examples/support/example.hpp"
#include "examples/support/host.hpp"

using namespace pto;

namespace {

constexpr Dim<"M"> M;
constexpr Dim<"K"> K;
constexpr Dim<"N"> N;

// Ragged edges need no code: a product sums over valid elements, and a store writes only those.
const auto gemm = kernel("gemm", [](In<BF16, M, K> a, In<BF16, K, N> b, Out<FP32, M, N> c) {
  for (auto [i, j] : grid(range(0, size(M), 64), range(0, size(N), 64))) {
    Tile<64, 64, FP32> acc = zeros<64, 64, FP32>();
    for (Index k : range(0, size(K), 32))
      acc = matmul_acc(acc, load<64, 32>(a, {i, k}), load<32, 64>(b, {k, j}));
    store(acc, {i, j}, c);
  }
});

// The same, with each step of a cube core's data path spelled out. Other devices ignore them.
const auto placed = kernel("placed", [](In<BF16, M, K> a, In<BF16, K, N> b, Out<FP32, M, N> c) {
  for (auto [i, j] : grid(range(0, size(M), 64), range(0, size(N), 64))) {
    Tile<64, 64, FP32> acc = create_tile<64, 64, FP32>(MemorySpace::Acc);
    for (Index k : range(0, size(K), 32)) {
      auto left = load<64, 32>(a, {i, k}, {.memory = MemorySpace::Mat});
      auto right = load<32, 64>(b, {k, j}, {.memory = MemorySpace::Mat});
      acc = matmul_acc(acc, move(left, MemorySpace::Left), move(right, MemorySpace::Right));
    }
    store(acc, {i, j}, c);
  }
});

void show_product(const Device& device) {
  const Tensor<BF16> a = testing::randn<BF16>(device, {100, 150}, 1);
  const Tensor<BF16> b = testing::randn<BF16>(device, {150, 70}, 2);
  const host::Matrix want = host::product(a, b);
  for (const auto& multiply : {gemm, placed}) {
    const Tensor<FP32> c{device, {100, 70}};
    multiply(device, a, b, c);
    testing::assert_close(c, want, {.rtol = 1e-4, .atol = 1e-4});
  }
  std::puts("Both 100 x 150 x 70 products are within 1e-4 of FP64.");
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv, "A tiled matrix product", show_product);
}
