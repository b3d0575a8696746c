#include <algorithm>

#include <pto/kernels/support/attention/tiling.hpp>
#include <pto/kernels/support/rounding.hpp>

namespace pto::detail::flash {
namespace {

using Kind = Device::Traits::Kind;

constexpr std::int64_t kSmallest = 16;

bool fits_gpu(const Device::Traits& gpu, DType dtype, const Holdings& held, const Tiling& tile) {
  // Sums and scores are FP32. A thread, which has a quarter of two rows, can hold 192 of them.
  const std::int64_t in_registers =
      tile.rows * ((held.sums * tile.head) + (held.scores * tile.cols));
  const bool has_registers =
      4 * in_registers <= gpu.accumulator_bytes * 3 / 2 && in_registers <= 384 * tile.rows;
  // Each stepping factor is loaded a trip ahead. Weights wider than 16 bits wait there too.
  const std::int64_t in_shared_memory =
      (((held.staying * tile.rows) + (2 * tile.cols * held.stepping)) * tile.head) +
      (is_half(dtype) ? 0 : held.scores * tile.rows * tile.cols);
  return has_registers && in_shared_memory * bytes_of(dtype) < gpu.on_chip_bytes;
}

Tiling gpu_tiling(const Device::Traits& gpu, DType dtype, const Holdings& held, Tiling tile) {
  if (dtype == DType::FP64) return {32, 32, tile.head};
  for (; tile.rows > kSmallest; tile.rows /= 2)
    for (const std::int64_t cols : {128, 64, 48, 32})
      if (cols <= tile.cols && fits_gpu(gpu, dtype, held, {tile.rows, cols, tile.head}))
        return {tile.rows, cols, tile.head};
  return {kSmallest, kSmallest, tile.head};
}

}  // namespace

bool holds_two_sums(const Device& device, DType dtype, std::int64_t head) {
  return device.traits().kind == Kind::cpu || head * (dtype == DType::FP64 ? 2 : 1) <= 128;
}

Tiling choose_tiling(const Device& device, DType dtype, const Holdings& held, std::int64_t rows,
                     std::int64_t cols, std::int64_t head) {
  const Device::Traits traits = device.traits();
  head = round_up(head, 32);
  if (traits.kind == Kind::npu) {
    const std::int64_t side = held.scores == 1 ? 32 : kSmallest;
    return {side, side, head};
  }
  if (traits.kind == Kind::cpu) return {rows <= 32 ? 32 : 128, cols <= 32 ? 32 : 128, head};
  Tiling most = {rows <= 64 ? 64 : 128, cols <= 32 ? 32 : 128, head};
  // With four tiles of scores, their 16-bit copies take the place of some columns.
  if (held.scores >= 4) most.cols = std::min<std::int64_t>(most.cols, 48);
  // With small heads the softmax is most of the work, and a third warpgroup helps to hide it. Three
  // blocks of one waste less on short loops.
  if (held.scores == 1 && head <= 64 && is_half(dtype)) {
    constexpr std::int64_t kLong = 768;
    const Tiling tall = {192, 128, head};
    if (std::min(rows, cols) >= kLong && fits_gpu(traits, dtype, held, tall)) return tall;
    if (rows > 32) most = {64, std::min<std::int64_t>(most.cols, 64), head};
  }
  return gpu_tiling(traits, dtype, held, most);
}

}  // namespace pto::detail::flash
