#include "examples/gallery/products.hpp"

#include <cmath>

#include "examples/gallery/checks/checks.hpp"

namespace gallery {
namespace {

/// For BF16 results of sums whose terms cancel.
constexpr testing::Tolerance kRoundedSum{.rtol = 8e-3, .atol = 2e-2};

void check_linear_gelu(const Device& device) {
  const auto x = randn<BF16>(device, {70, 200}, 1);
  const auto weight = randn<BF16>(device, {264, 200}, 2);
  const auto bias = randn<BF16>(device, {264}, 3);
  const Tensor<BF16> out{device, {70, 264}};
  linear_gelu(device, x, weight, bias, out);
  const auto gelu = [](double sum, double b) {
    const double y = sum + b;
    return y * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (y + (0.044715 * y * y * y)))) / 2;
  };
  assert_close(out, host::each(host::product(x, weight.permute({1, 0})), bias, gelu), kRoundedSum);
}

void check_grouped_product(const Device& device) {
  const std::vector<std::int64_t> ends = {0, 5, 5, 150};
  const auto x = randn<BF16>(device, {150, 72}, 1);
  const auto weights = randn<BF16>(device, {3, 72, 40}, 2);
  const Tensor<BF16> out{device, {150, 40}};
  grouped_product(device, x, weights, Tensor<INT64>{device, {4}, ends}, out);
  const Matrix rows = x;
  const Matrix stacked = weights;
  const auto expected = [&](int i, int j) {
    const int first = i < ends[1] ? 0 : 2 * 72;
    return sum_of(72, [&](int k) { return rows(i, k) * stacked(first + k, j); });
  };
  assert_close(out, Matrix{150, 40, expected}, kRoundedSum);
}

void check_int4_product(const Device& device) {
  const auto x = randn<BF16>(device, {5, 384}, 1);
  const auto weight = randint<UINT8>(device, {80, 192}, 0, 256, 2);
  // Powers of two, so that each weight is exact in BF16.
  const auto scales =
      random_through(device, {3, 80}, 3, [](double z) { return std::exp2(std::round(z) - 3); });
  const Tensor<BF16> out{device, {5, 80}};
  int4_product(device, x, weight, scales, out);
  const Matrix rows = x;
  const Matrix bytes = weight;
  const Matrix scale = scales;
  const auto expected = [&](int i, int j) {
    return sum_of(384, [&](int k) {
      const int byte = static_cast<int>(bytes(j, (k / 128 * 64) + (k % 64)));
      return rows(i, k) * ((k % 128 < 64 ? byte % 16 : byte / 16) - 8) * scale(k / 128, j);
    });
  };
  assert_close(out, Matrix{5, 80, expected}, kRoundedSum);
}

void check_block_scaled_product(const Device& device) {
  const auto x = randn<FP8_E4M3>(device, {70, 304}, 1);
  const auto weight = randn<FP8_E4M3>(device, {136, 304}, 2);
  const auto positive = [](double z) { return std::exp(z / 2) / 4; };
  const auto x_scales = random_through(device, {70, 3}, 3, positive);
  const auto weight_scales = random_through(device, {2, 3}, 4, positive);
  const Tensor<BF16> out{device, {70, 136}};
  block_scaled_product(device, x, weight, x_scales, weight_scales, out);
  const Matrix rows = x;
  const Matrix cols = weight;
  const Matrix of_rows = x_scales;
  const Matrix of_blocks = weight_scales;
  const auto expected = [&](int i, int j) {
    return sum_of(304, [&](int k) {
      return rows(i, k) * of_rows(i, k / 128) * cols(j, k) * of_blocks(j / 128, k / 128);
    });
  };
  assert_close(out, Matrix{70, 136, expected}, kRoundedSum);
}

}  // namespace

std::vector<Check> product_checks() {
  return {{"linear_gelu", check_linear_gelu, kNeedsLargeTiles},
          {"grouped_product", check_grouped_product, kNeedsLargeTiles},
          {"int4_product", check_int4_product},
          {"block_scaled_product", check_block_scaled_product, kNeedsLargeTiles}};
}

}  // namespace gallery
