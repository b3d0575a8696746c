// Where a kernel's time and memory would go on a vector/cube core. This writes linear_relu.json,
// for ui.perfetto.dev, and linear_relu.html to the current folder.
#include <cmath>
#include <cstdio>

#include <pto/pto.hpp>
#include <pto/sim.hpp>
#include <pto/testing.hpp>

#include "examples/support/example.hpp"
#include "examples/support/host.hpp"

using namespace pto;

namespace {

constexpr Dim<"M"> M;
constexpr Dim<"K"> K;

// The product runs on the cube core, and the activation on a vector core.
const auto linear_relu =
    kernel("linear_relu", [](In<FP32, M, K> x, In<FP32, K, 128> w, Out<FP32, M, 128> y) {
      for (Index i : grid(range(0, size(M), 64))) {
        Tile<64, 128, FP32> acc = zeros<64, 128, FP32>();
        for (Index k : range(0, size(K), 64)) {
          auto left = load<64, 64>(x, {i, k});
          auto right = load<64, 128>(w, {k, 0});
          acc = matmul_acc(acc, left, right);
        }
        Tile<64, 128, FP32> activated = relu(acc);
        store(activated, {i, 0}, y);
      }
    });

void show_profile(const Device& chosen) {
  // Only a simulated device has a profile to give.
  const Device device = chosen.name().starts_with("sim") ? chosen : Device{"sim"};
  const Tensor<FP32> x = testing::randn<FP32>(device, {1536, 512}, 1);
  const Tensor<FP32> w = testing::randn<FP32>(device, {512, 128}, 2);
  const Tensor<FP32> y{device, {1536, 128}};
  const sim::Profile profile =
      sim::profile([&] { linear_relu(device, x, w, y); },
                   {.trace = "linear_relu.json", .report = "linear_relu.html"});
  std::fputs(profile.summary().c_str(), stdout);

  // The simulator computed the result as well.
  const host::Matrix want =
      host::each(host::product(x, w), [](double sum) { return std::fmax(sum, 0); });
  testing::assert_close(y, want, {.rtol = 1e-4, .atol = 1e-3});
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv, "A profile on the simulated core", show_profile);
}
