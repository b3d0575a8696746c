// A Llama decoder layer from the library's kernels, with one of our own for the last addition.
// Views do all the splitting and reshaping: nothing is copied between launches.
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <functional>

#include <pto/kernels.hpp>
#include <pto/testing.hpp>

#include "examples/support/example.hpp"
#include "examples/support/host.hpp"

using namespace pto;

namespace {

constexpr int kTokens = 20;
constexpr int kHeads = 2;
constexpr int kHeadSize = 32;
constexpr int kWidth = kHeads * kHeadSize;
constexpr int kHidden = 96;
constexpr double kEpsilon = 1e-5;

constexpr Dim<"N"> N;
constexpr Dim<"V"> V;

const auto accumulate = kernel("accumulate", [](In<FP32, N, V> x, InOut<FP32, N, V> sum) {
  for (Index i : grid(size(N))) store(load<1, V>(sum, {i, 0}) + load<1, V>(x, {i, 0}), {i, 0}, sum);
});

struct Weights {
  Tensor<FP32> attention_gain, qkv, dense, ffn_gain, gate_up, down, cos, sin;
};

/// Updates `x`, which is [tokens, width].
void run_layer(const Device& device, const Weights& w, const Tensor<FP32>& x) {
  const Tensor<FP32> normed{device, x.shape()}, qkv{device, {kTokens, 3 * kWidth}};
  kernels::rms_norm(device, x, w.attention_gain, normed, {.epsilon = kEpsilon});
  kernels::matmul(device, normed, w.qkv, qkv);

  // The query and key heads lie side by side, so one launch rotates both.
  const TensorView<FP32> heads{device, qkv.data(), {1, kTokens, 3 * kHeads, kHeadSize}};
  const TensorView<FP32> rotated = heads.slice(2, 0, 2 * kHeads);
  kernels::rope(device, rotated, w.cos, w.sin, rotated);

  const Tensor<FP32> attended{device, x.shape()}, update{device, x.shape()};
  const auto part = [&](int k) {
    return heads.slice(2, k * kHeads, (k + 1) * kHeads).permute({0, 2, 1, 3});
  };
  const TensorView<FP32> attended_heads{device, attended.data(), {1, kTokens, kHeads, kHeadSize}};
  kernels::attention(device, part(0), part(1), part(2), attended_heads.permute({0, 2, 1, 3}),
                     {.causal = kernels::Causal::top_left});
  kernels::matmul(device, attended, w.dense, update);

  const Tensor<FP32> gate_up{device, {kTokens, 2 * kHidden}};
  const TensorView<FP32> hidden = gate_up.slice(1, 0, kHidden);
  kernels::add_rms_norm(device, update, x, w.ffn_gain, x, normed, {.epsilon = kEpsilon});
  kernels::matmul(device, normed, w.gate_up, gate_up);
  kernels::swiglu(device, hidden, gate_up.slice(1, kHidden, 2 * kHidden), hidden);
  kernels::matmul(device, hidden, w.down, update);
  accumulate(device, update, x);
  // A GPU may still be using the temporaries.
  device.synchronize();
}

double angle(int token, int pair) { return token * std::pow(10000.0, -2.0 * pair / kHeadSize); }

host::Matrix columns(const host::Matrix& x, int first, int count) {
  return {x.rows(), count, [&](int i, int j) { return x(i, first + j); }};
}

host::Matrix rotated(const host::Matrix& head) {
  constexpr int kHalf = kHeadSize / 2;
  const auto element = [&](int t, int d) {
    const double partner = d < kHalf ? -head(t, d + kHalf) : head(t, d - kHalf);
    return (head(t, d) * std::cos(angle(t, d % kHalf))) + (partner * std::sin(angle(t, d % kHalf)));
  };
  return {kTokens, kHeadSize, element};
}

host::Matrix layer_on_host(const Weights& w, const host::Matrix& x) {
  using namespace host;
  const auto norm = [](const Matrix& rows, const Matrix& gain) {
    return each(rms_norm(rows, kEpsilon), gain, std::multiplies{});
  };
  const Matrix qkv = product(norm(x, w.attention_gain), w.qkv);
  Matrix sum = x;
  for (int start = 0; start < kWidth; start += kHeadSize) {
    const auto part = [&](int k) { return columns(qkv, (k * kWidth) + start, kHeadSize); };
    const Matrix head = attention(rotated(part(0)), rotated(part(1)), part(2), Mask::causal);
    sum = each(sum, product(head, w.dense.slice(0, start, start + kHeadSize)), std::plus{});
  }
  const Matrix gate_up = product(norm(sum, w.ffn_gain), w.gate_up);
  const Matrix hidden = swiglu(columns(gate_up, 0, kHidden), columns(gate_up, kHidden, kHidden));
  return each(sum, product(hidden, w.down), std::plus{});
}

void show_layer(const Device& device) {
  std::uint64_t seed = 0;
  const auto random = [&](const Dimensions& shape, double scale) {
    const host::Matrix normal{testing::randn<FP32>(device, shape, ++seed)};
    return Tensor<FP32>{device, shape, host::each(normal, [&](double z) { return z * scale; })};
  };
  const auto table = [&](double (*function)(double)) {
    return Tensor<FP32>{
        device, {kTokens, kHeadSize / 2}, host::each({kTokens, kHeadSize / 2, angle}, function)};
  };
  const Weights weights{.attention_gain = random({kWidth}, 1),
                        .qkv = random({kWidth, 3 * kWidth}, 0.125),
                        .dense = random({kWidth, kWidth}, 0.125),
                        .ffn_gain = random({kWidth}, 1),
                        .gate_up = random({kWidth, 2 * kHidden}, 0.125),
                        .down = random({kHidden, kWidth}, 0.125),
                        .cos = table([](double a) { return std::cos(a); }),
                        .sin = table([](double a) { return std::sin(a); })};
  const Tensor<FP32> x = random({kTokens, kWidth}, 1);
  const host::Matrix want = layer_on_host(weights, x);
  run_layer(device, weights, x);

  testing::assert_close(x, want, {.rtol = 1e-4, .atol = 1e-4});
  std::puts("The layer is within 1e-4 of FP64.");
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv, "A Llama decoder layer", show_layer);
}
