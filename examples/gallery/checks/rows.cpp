#include "examples/gallery/rows.hpp"

#include <algorithm>
#include <cmath>

#include "examples/gallery/checks/checks.hpp"

namespace gallery {
namespace {

void check_jagged_softmax(const Device& device) {
  const std::vector bounds{0, 5, 5, 6, 6 + kLongestSegment, 2400};
  const auto in = randn<FP32>(device, {bounds.back()}, 1);
  const Tensor<FP32> out{device, in.shape()};
  jagged_softmax(device, in, Tensor<INT64>{device, {std::ssize(bounds)}, bounds}, out);
  const Matrix x = in;
  std::vector<double> expected;
  for (int segment = 0; segment + 1 < std::ssize(bounds); ++segment) {
    const int start = bounds[segment];
    const int length = bounds[segment + 1] - start;
    const double total = sum_of(length, [&](int j) { return std::exp(x(0, start + j)); });
    for (int j = 0; j < length; ++j) expected.push_back(std::exp(x(0, start + j)) / total);
  }
  assert_close(out, expected, {.rtol = 1e-5});
}

void check_qk_norm_rope(const Device& device) {
  constexpr int kHeads = 3;
  const auto in = randn<BF16>(device, {5, kHeads, kHeadSize}, 1);
  const auto weight = randn<BF16>(device, {kHeadSize}, 2);
  const auto cosines =
      random_through(device, {5, kHalfHead}, 3, [](double z) { return std::cos(z); });
  const auto sines =
      random_through(device, {5, kHalfHead}, 3, [](double z) { return std::sin(z); });
  const Tensor<BF16> out{device, in.shape()};
  qk_norm_rope(device, in, weight, cosines, sines, out);
  const Matrix x = host::each(host::rms_norm(in, kEpsilon), weight, std::multiplies{});
  const Matrix c = cosines;
  const Matrix s = sines;
  const auto expected = [&](int i, int j) {
    const double partner = j < kHalfHead ? -x(i, j + kHalfHead) : x(i, j - kHalfHead);
    return (x(i, j) * c(i / kHeads, j % kHalfHead)) + (partner * s(i / kHeads, j % kHalfHead));
  };
  assert_close(out, Matrix{5 * kHeads, kHeadSize, expected});
}

void check_quantise(const Device& device) {
  const auto in = randn<BF16>(device, {5, 333}, 1);
  const Tensor<INT8> out{device, in.shape()};
  const Tensor<FP32> scales{device, {5}};
  quantise(device, in, out, scales);
  const Matrix x = in;
  std::vector<double> scale(5);
  for (int i = 0; i < 5; ++i)
    for (int j = 0; j < 333; ++j) scale[i] = std::max(scale[i], std::abs(x(i, j)) / 127);
  assert_close(scales, scale);
  // At a tie either neighbour will do.
  assert_close(out, Matrix{5, 333, [&](int i, int j) { return x(i, j) / scale[i]; }},
               {.atol = 0.5001});
}

void check_chunked_rms_norm(const Device& device) {
  const auto in = randn<BF16>(device, {3, 2500}, 1);
  const auto weight = randn<BF16>(device, {2500}, 2);
  const Tensor<BF16> out{device, in.shape()};
  chunked_rms_norm(device, in, weight, out);
  assert_close(out, host::each(host::rms_norm(in, kEpsilon), weight, std::multiplies{}));
}

}  // namespace

std::vector<Check> row_checks() {
  return {{"jagged_softmax", check_jagged_softmax},
          {"qk_norm_rope", check_qk_norm_rope},
          {"quantise", check_quantise},
          {"chunked_rms_norm", check_chunked_rms_norm}};
}

}  // namespace gallery
