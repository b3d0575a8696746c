// A linear layer in one kernel. The bias and the activation are applied to the sums where they
// are, so the product never goes to memory and back.
#include <cmath>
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

// The weight has a row for each output, as PyTorch stores it.
const auto linear_relu = kernel("linear_relu", [](In<BF16, M, K> x, In<BF16, N, K> weight,
                                                  In<FP32, N> bias, Out<BF16, M, N> y) {
  // A permuted tensor is a view, and copies nothing.
  const auto columns = permute<1, 0>(weight);
  for (auto [i, j] : grid(range(0, size(M), 64), range(0, size(N), 64))) {
    Tile<64, 64, FP32> acc = zeros<64, 64, FP32>();
    for (Index k : range(0, size(K), 64))
      acc = matmul_acc(acc, load<64, 64>(x, {i, k}), load<64, 64>(columns, {k, j}));
    store(cast<BF16>(relu(col_expand_add(acc, load<1, 64>(bias, {j})))), {i, j}, y);
  }
});

void show_layer(const Device& device) {
  const Tensor<BF16> x = testing::randn<BF16>(device, {100, 136}, 1);
  const Tensor<BF16> weight = testing::randn<BF16>(device, {72, 136}, 2);
  const Tensor<FP32> bias = testing::randn<FP32>(device, {72}, 3);
  const Tensor<BF16> y{device, {100, 72}};
  linear_relu(device, x, weight, bias, y);

  const host::Matrix want = host::each(host::product(x, weight.permute({1, 0})), bias,
                                       [](double sum, double b) { return std::fmax(sum + b, 0); });
  testing::assert_close(y, want, {.rtol = 4e-3, .atol = 1e-4});
  std::puts("relu(x * weight + bias) is within one BF16 rounding of FP64.");
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv, "A product, a bias and a ReLU in one kernel", show_layer);
}
