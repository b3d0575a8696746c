// Activations. A C++ function of tiles is simply called while the kernel is recorded, so one kernel
// source serves any number of them, and the call costs nothing at run time.
#include <cmath>
#include <cstdio>
#include <functional>
#include <numbers>

#include <pto/pto.hpp>
#include <pto/testing.hpp>

#include "examples/support/example.hpp"
#include "examples/support/host.hpp"

using namespace pto;

namespace {

constexpr Dim<"M"> M;

using Block = Tile<16, 128, FP32>;

Block rectify(const Block& x) { return relu(x); }
Block silu(const Block& x) { return x * sigmoid(x); }
Block gelu(const Block& x) { return x * erfc(-x / std::numbers::sqrt2) / 2; }

/// A gated linear unit: the activation of one input, times the other.
auto gated(Block (*activation)(const Block&)) {
  return kernel(
      "gated", [activation](In<FP32, M, 128> gate, In<FP32, M, 128> up, Out<FP32, M, 128> out) {
        for (Index i : grid(range(0, size(M), 16)))
          store(activation(load<16, 128>(gate, {i, 0})) * load<16, 128>(up, {i, 0}), {i, 0}, out);
      });
}

void show_activations(const Device& device) {
  const Tensor<FP32> gate = testing::randn<FP32>(device, {40, 128}, 1);
  const Tensor<FP32> up = testing::randn<FP32>(device, {40, 128}, 2);
  const auto show = [&](const char* name, Block (*activation)(const Block&),
                        double (*on_host)(double)) {
    const Tensor<FP32> out{device, {40, 128}};
    gated(activation)(device, gate, up, out);
    testing::assert_close(out, host::each(host::each(gate, on_host), up, std::multiplies{}));
    std::printf("%s is within 1e-5 of FP64.\n", name);
  };
  show("ReGLU", rectify, [](double x) { return std::fmax(x, 0); });
  show("SwiGLU", silu, [](double x) { return x / (1 + std::exp(-x)); });
  show("GeGLU", gelu, [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; });
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv, "ReLU, SiLU and GELU as gates", show_activations);
}
