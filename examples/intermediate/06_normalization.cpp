// RMSNorm and LayerNorm. A row's statistic is spread along it by `row_expand_*`, and a vector with
// an element for each column is spread down the rows by `col_expand_*`.
#include <cstdio>
#include <functional>

#include <pto/pto.hpp>
#include <pto/testing.hpp>

#include "examples/support/example.hpp"
#include "examples/support/host.hpp"

using namespace pto;

namespace {

constexpr Dim<"N"> N;
constexpr Dim<"V"> V;
constexpr double kEpsilon = 1e-5;

using Rows = Tile<8, V, FP32>;

Tile<8, 1, FP32> row_mean(const Rows& x) { return row_sum(x) / cast<FP32>(size(V)); }

Rows normalised(const Rows& x) { return row_expand_mul(x, rsqrt(row_mean(x * x) + kEpsilon)); }

const auto rms_norm = kernel("rms_norm", [](In<FP32, N, V> in, In<FP32, V> gain,
                                            Out<FP32, N, V> out) {
  for (Index i : grid(range(0, size(N), 8)))
    store(col_expand_mul(normalised(load<8, V>(in, {i, 0})), load<1, V>(gain, {0})), {i, 0}, out);
});

const auto layer_norm = kernel(
    "layer_norm", [](In<FP32, N, V> in, In<FP32, V> gain, In<FP32, V> bias, Out<FP32, N, V> out) {
      for (Index i : grid(range(0, size(N), 8))) {
        const Rows x = load<8, V>(in, {i, 0});
        // Centre first: mean(x * x) - mean(x)^2 would cancel under a large mean.
        auto y = col_expand_mul(normalised(row_expand_sub(x, row_mean(x))), load<1, V>(gain, {0}));
        store(col_expand_add(y, load<1, V>(bias, {0})), {i, 0}, out);
      }
    });

void show_norms(const Device& device) {
  const Tensor<FP32> x = testing::randn<FP32>(device, {30, 100}, 1);
  const Tensor<FP32> gain = testing::randn<FP32>(device, {100}, 2);
  const Tensor<FP32> bias = testing::randn<FP32>(device, {100}, 3);
  const Tensor<FP32> out{device, {30, 100}};
  const auto scaled = [&](const host::Matrix& rows) {
    return host::each(host::rms_norm(rows, kEpsilon), gain, std::multiplies{});
  };

  rms_norm(device, x, gain, out);
  testing::assert_close(out, scaled(x));
  layer_norm(device, x, gain, bias, out);
  testing::assert_close(out, host::each(scaled(host::centred(x)), bias, std::plus{}));
  std::puts("Both norms are within 1e-5 of FP64.");
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv, "RMSNorm and LayerNorm", show_norms);
}
