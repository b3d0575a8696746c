// Write the loss, and pto::ad gives its gradient and its Hessian times a vector. A derivative is
// traced with the rest of the kernel, so it is fused like the formula of the last lesson.
#include <cstdio>
#include <vector>

#include <pto/ad.hpp>
#include <pto/testing.hpp>

#include "examples/support/example.hpp"
#include "examples/support/host.hpp"

using namespace pto;

namespace {

constexpr Dim<"N"> N;
constexpr Dim<"V"> V;

using Row = Tile<1, V, FP32>;

/// The loss of one row, as a function of its logits. What that function captures is constant.
auto cross_entropy(const Tile<1, 1, INT64>& label) {
  return [label](const Row& x) {
    const auto top = row_max(x);
    return top + log(row_sum(row_expand_expdif(x, top))) - row_gather(x, label);
  };
}

const auto find_gradient =
    kernel("gradient", [](In<FP32, N, V> logits, In<INT64, N> labels, Out<FP32, N, V> out) {
      for (Index i : grid(size(N))) {
        const auto loss = cross_entropy(load<1, 1>(labels, {i}));
        store(ad::grad(loss, load<1, V>(logits, {i, 0})), {i, 0}, out);
      }
    });

const auto find_hvp = kernel("hvp", [](In<FP32, N, V> logits, In<INT64, N> labels,
                                       In<FP32, N, V> tangent, Out<FP32, N, V> out) {
  for (Index i : grid(size(N))) {
    const auto loss = cross_entropy(load<1, 1>(labels, {i}));
    const Row x = load<1, V>(logits, {i, 0});
    const Row u = load<1, V>(tangent, {i, 0});
    store(ad::hvp(loss, x, u), {i, 0}, out);
  }
});

void show_derivatives(const Device& device) {
  constexpr int kRows = 4, kClasses = 50257;
  const std::vector<std::int64_t> labels = {3, 50256, 0, 512};
  const Tensor<FP32> logits = testing::randn<FP32>(device, {kRows, kClasses}, 1);
  const Tensor<FP32> tangent = testing::randn<FP32>(device, {kRows, kClasses}, 2);
  const Tensor<FP32> gradient{device, logits.shape()}, product{device, logits.shape()};
  const Tensor<INT64> targets{device, {kRows}, labels};
  find_gradient(device, logits, targets, gradient);
  find_hvp(device, logits, targets, tangent, product);

  // On paper, the gradient is softmax - one-hot, and the product is its slope along the tangent.
  const auto gradient_at = [&](double step) {
    const host::Matrix p = host::softmax(
        host::each(logits, tangent, [&](double x, double u) { return x + (step * u); }));
    return host::Matrix{kRows, kClasses, [&](int row, int col) {
                          return p(row, col) - (col == labels[row] ? 1 : 0);
                        }};
  };
  constexpr double kStep = 1e-5;
  const auto slope = [](double above, double below) { return (above - below) / (2 * kStep); };
  testing::assert_close(gradient, gradient_at(0), {.rtol = 1e-5, .atol = 1e-9});
  testing::assert_close(product, host::each(gradient_at(kStep), gradient_at(-kStep), slope),
                        {.rtol = 1e-5, .atol = 1e-9});
  std::puts("The gradient and the product are within 1e-5 of FP64.");
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv, "A loss's gradient and Hessian-vector product", show_derivatives);
}
