// A small result with a long inner axis gives a grid over the result almost nothing to share out.
// Splitting K gives each core a part of every sum, and `atomic_add` lets the parts meet.
#include <cstdio>

#include <pto/pto.hpp>
#include <pto/testing.hpp>

#include "examples/support/example.hpp"
#include "examples/support/host.hpp"

using namespace pto;

namespace {

constexpr Dim<"K"> K;

// An InOut keeps what it held, so the result must start as zeros.
const auto split_k =
    kernel("split_k", [](In<FP32, 64, K> a, In<FP32, K, 64> b, InOut<FP32, 64, 64> c) {
      for (Index k : grid(range(0, size(K), 128)))
        atomic_add(matmul(load<64, 128>(a, {0, k}), load<128, 64>(b, {k, 0})), {0, 0}, c);
    });

void show_product(const Device& device) {
  const Tensor<FP32> a = testing::randn<FP32>(device, {64, 1000}, 1);
  const Tensor<FP32> b = testing::randn<FP32>(device, {1000, 64}, 2);
  const Tensor<FP32> c{device, {64, 64}};
  split_k(device, a, b, c);

  // The parts arrive in any order, so the last bits can differ from run to run.
  testing::assert_close(c, host::product(a, b), {.rtol = 1e-4, .atol = 1e-4});
  std::puts("The sum of 8 partial products is within 1e-4 of FP64.");
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv, "A product split along its inner axis", show_product);
}
