#include "examples/gallery/elementwise.hpp"

#include <cmath>

#include "examples/gallery/checks/checks.hpp"

namespace gallery {
namespace {

void check_dropout(const Device& device) {
  const auto x = randn<BF16>(device, {9, 1001}, 1);
  const Tensor<BF16> out{device, x.shape()};
  dropout(device, x, 7, out);
  const Matrix got = out;
  assert_close(out, host::each(x, got, [](double given, double result) {
                 return result == 0 ? 0 : given / (1 - kDropped);
               }));
  // Rows that shared their random bits would drop a column together.
  const auto share = [&](int gap) {
    const auto both = [&](int j) {
      return sum_of(8, [&](int i) { return got(i, j) == 0 && got(i + gap, j) == 0; });
    };
    return sum_of(1001, both) / (8 * 1001);
  };
  assert_close(std::vector{share(0), share(1)}, {kDropped, kDropped * kDropped}, {.atol = 0.015});
}

void check_adamw(const Device& device) {
  constexpr double kRate = 0.125;
  constexpr int kStep = 30;
  const auto gradient = randn<FP32>(device, {2500}, 1);
  const auto weights = randn<FP32>(device, {2500}, 2);
  const auto means = randn<FP32>(device, {2500}, 3);
  const auto squares = random_through(device, {2500}, 4, [](double z) { return z * z; });
  const Matrix m =
      host::each(means, gradient, [](double old, double g) { return std::lerp(g, old, kBeta1); });
  const Matrix v = host::each(squares, gradient,
                              [](double old, double g) { return std::lerp(g * g, old, kBeta2); });
  const Matrix update = host::each(m, v, [&](double mean, double square) {
    return mean / (1 - std::pow(kBeta1, kStep)) /
           (std::sqrt(square / (1 - std::pow(kBeta2, kStep))) + kAdamEpsilon);
  });
  const Matrix w = host::each(weights, update, [&](double old, double change) {
    return old - (kRate * (change + (kWeightDecay * old)));
  });
  adamw(device, gradient, kRate, kStep, weights, means, squares);
  assert_close(weights, w, kLongSum);
  assert_close(means, m);
  assert_close(squares, v);
}

}  // namespace

std::vector<Check> elementwise_checks() {
  return {{"dropout", check_dropout}, {"adamw", check_adamw}};
}

}  // namespace gallery
