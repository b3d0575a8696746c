// The Hessian of the cross-entropy times a vector, over a whole vocabulary. Written as the formula
// reads, it has three reductions, each waiting for the last. The compiler merges them into one pass
// over the row, and stores no intermediate. `./dev demo` times the library's version.
#include <cstdio>

#include <pto/pto.hpp>
#include <pto/testing.hpp>

#include "examples/support/example.hpp"
#include "examples/support/host.hpp"

using namespace pto;

namespace {

constexpr Dim<"N"> N;
constexpr Dim<"V"> V;

const auto ce_hvp =
    kernel("ce_hvp", [](In<FP32, N, V> logits, In<FP32, N, V> tangent, Out<FP32, N, V> out) {
      for (Index i : grid(size(N))) {
        Tile<1, V, FP32> x = load<1, V>(logits, {i, 0});
        Tile<1, V, FP32> u = load<1, V>(tangent, {i, 0});
        auto e = row_expand_expdif(x, row_max(x));
        auto p = row_expand_div(e, row_sum(e));
        store(p * row_expand_sub(u, row_sum(p * u)) / cast<FP32>(size(N)), {i, 0}, out);
      }
    });

void show_product(const Device& device) {
  constexpr int kRows = 4;
  const Tensor<FP32> logits = testing::randn<FP32>(device, {kRows, 50257}, 1);
  const Tensor<FP32> tangent = testing::randn<FP32>(device, {kRows, 50257}, 2);
  const Tensor<FP32> out{device, logits.shape()};
  ce_hvp(device, logits, tangent, out);

  // The gradient is (softmax - one-hot) / rows, so this is its slope along the tangent.
  constexpr double kStep = 1e-5;
  const auto moved = [&](double step) {
    return host::softmax(
        host::each(logits, tangent, [&](double x, double u) { return x + (step * u); }));
  };
  const auto slope = [](double above, double below) {
    return (above - below) / (2 * kStep) / kRows;
  };
  testing::assert_close(out, host::each(moved(kStep), moved(-kStep), slope),
                        {.rtol = 1e-5, .atol = 1e-10});
  std::puts("The product is within 1e-5 of differences of the gradient in FP64.");
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv, "The cross-entropy Hessian-vector product", show_product);
}
