#include "backends/cuda/plan/matrix/fragments.hpp"

#include <algorithm>

namespace pto::jit::cuda {
namespace {

constexpr std::int64_t kWidestSum = 256;
constexpr std::int64_t kTallestSum = 512;
constexpr std::int64_t kLargestSum = 256 * 256;
/// With more than this in tiles, a thread has too few registers left for anything else.
constexpr int kMostTileRegisters = 176;

bool fits_registers(const Shape& shape) {
  return shape.cols.number % 2 == 0 && shape.cols.number <= kWidestSum &&
         shape.rows.number <= kTallestSum && shape.rows.number * shape.cols.number <= kLargestSum;
}

bool computes_large_factor(Value product) {
  constexpr std::int64_t kLargeFactor = 1024;
  const Value right = product->operands[1];
  return right->op == Op::Get &&
         right->shape().rows.number * right->shape().cols.number >= kLargeFactor;
}

Fragments with_warps(const std::vector<Value>& products, int warps) {
  Fragments fragments{warps, 0, {}, {}};
  std::set<int> counted;
  const auto hold = [&](Value tile) {
    const Shape& shape = tile->shape();
    for (const Axis axis : kAxes) fragments.extents[axis].insert(shape[axis]);
    const std::int64_t bytes = fragments.padded_rows(shape.rows) *
                               round_up(shape.cols.number, kFragment) * bytes_of(tile->dtype());
    if (counted.insert(tile->index()).second)
      fragments.registers += static_cast<int>(bytes / 4 / kWarp / warps);
  };
  for (const Value product : products) {
    hold(product);
    const Value left = product->operands[0];
    for (const Value factor : product->operands) {
      const bool stays =
          factor == left && is_half(factor->dtype()) && fits_registers(factor->shape());
      if (factor->op != Op::Get) continue;
      if (stays)
        hold(factor);
      else
        fragments.shared_factors.insert(factor->index());
    }
  }
  return fragments;
}

}  // namespace

MatrixUnit panel_products(const Program& traced, const KernelOptions& options) {
  std::int64_t largest_tile = 0;
  walk(traced.body, [&](Value node) {
    largest_tile = std::max(largest_tile, element_capacity(traced, node->shape()));
  });
  return [options, largest_tile](Value product) {
    const Value left = product->operands[0];
    const Shape& shape = product->shape();
    // Without the tensor cores, padding costs as much as work does, and so may a layout that does
    // not suit a much larger tile.
    const std::int64_t longest = std::max({shape.rows, shape.cols, left->shape().cols}).number;
    const bool is_large =
        std::min({shape.rows, shape.cols, left->shape().cols}).number >= kFragment &&
        4 * longest * longest >= largest_tile;
    return (bytes_of(left->dtype()) <= 2 || left->dtype() == DType::FP32) &&
           (is_large || !is_exact_fp32(product, options)) && !shape.rows.is_one() &&
           !left->shape().cols.is_one() && fits_registers(shape);
  };
}

bool is_exact_fp32(Value product, const KernelOptions& options) {
  return product->operands[0]->dtype() == DType::FP32 && !options.tf32;
}

std::int64_t count_steps(Value product) {
  const Value left = product->operands[0];
  return ceil_div(left->shape().cols.number * bytes_of(left->dtype()), kStepBytes);
}

int partial_columns(Value product) {
  if (!is_fp8(product->operands[0]->dtype()) ||
      (product->attributes.overwrites && count_steps(product) <= kTrustedSteps))
    return 0;
  const auto cols = static_cast<int>(round_up(product->shape().cols.number, kFragment));
  return cols > kWidestPartial ? cols / 2 : cols;
}

Fragments choose_fragments(const Program& planned, const Target& target,
                           const KernelOptions& options) {
  const std::vector<Value> products = find_all(planned.body, Op::Accumulate);
  if (products.empty()) return {};
  std::int64_t rows = 0;
  for (const Value product : products) rows = std::max(rows, product->shape().rows.number);
  // More warps than this would have no rows.
  auto busy = static_cast<int>(ceil_div(rows, kFragment));
  // Those still share the computing of a large factor.
  if (std::ranges::any_of(products, computes_large_factor)) busy = std::max(busy, kWarpgroupWarps);
  const int most = busy <= 2 ? busy : static_cast<int>(round_up(busy, kWarpgroupWarps));
  if (options.warps > 0) return with_warps(products, std::min(options.warps, most));

  // Warpgroups take turns on the tensor cores, so two or three beat one. Without wgmma every warp
  // reads the whole right factor, so there the fewer the better.
  int warps = std::min(most, kWarpgroupWarps);
  if (target.has_hopper_units() && !is_exact_fp32(products[0], options))
    warps = most <= 3 * kWarpgroupWarps ? most : 2 * kWarpgroupWarps;
  while (warps < std::min(most, 16) && with_warps(products, warps).registers > kMostTileRegisters)
    warps += kWarpgroupWarps;
  return with_warps(products, warps);
}

}  // namespace pto::jit::cuda
