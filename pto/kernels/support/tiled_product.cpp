#include <pto/kernels/support/rounding.hpp>
#include <pto/kernels/support/tiled_product.hpp>
#include <pto/kernels/support/variants.hpp>

namespace pto::detail::tiled {

namespace {

constexpr Tiling kSmall = {64, 64};
constexpr Tiling kSquare = {128, 128};

bool fills_tiles(const Dimensions& out, std::int64_t rows, std::int64_t cols,
                 std::int64_t least_tiles) {
  const std::int64_t tiles = out[0] * divide_up(out[1], rows) * divide_up(out[2], cols);
  return 2 * out[1] > rows && 2 * out[2] > cols && tiles >= least_tiles;
}

Tiling choose_cpu_tiling(const Device::Traits& traits, DType dtype, const Dimensions& out) {
  const std::int64_t cores = traits.cores;
  // Processors with room for such sums have AMX, for which both factors are packed.
  const bool packs_both =
      traits.accumulator_bytes >= 1 << 20 && (dtype == DType::BF16 || dtype == DType::INT8);
  if (packs_both && fills_tiles(out, 512, 256, 4 * cores)) return {512, 256};
  if (packs_both && fills_tiles(out, 256, 256, 2 * cores)) return {256, 256};
  // Otherwise a CPU packs only the right factor, so tall tiles share that work best.
  if (fills_tiles(out, 512, 128, 4 * cores)) return {512, 128};
  return fills_tiles(out, 128, 128, 2 * cores) ? kSquare : kSmall;
}

}  // namespace

Tiling choose_tiling(const Device& device, DType dtype, bool tf32, const Dimensions& out,
                     std::int64_t depth) {
  const Device::Traits traits = device.traits();
  if (traits.kind == Device::Traits::Kind::npu) return kSmall;
  if (traits.kind == Device::Traits::Kind::cpu) return choose_cpu_tiling(traits, dtype, out);
  constexpr int kEnough = 96;
  // Without the tensor cores, a thread loads least if its share of the sum is nearly square.
  if (dtype == DType::FP32 && !tf32 && fills_tiles(out, 256, 64, kEnough)) return {256, 64};
  if (traits.accumulator_bytes >= 128 * 256 * 4 && (bytes_of(dtype) <= 2 || tf32) &&
      fills_tiles(out, 128, 256, kEnough))
    return {128, 256};
  // The compiler shares a long sum among several blocks.
  const std::int64_t shares = std::max<std::int64_t>(depth * bytes_of(dtype) / 4096, 1);
  if (fills_tiles(out, 128, 128, kEnough / shares)) return kSquare;
  if (is_half(dtype) && out[1] <= 32) return {out[1] > 16 ? 32 : 16, 32};
  return is_half(dtype) && fills_tiles(out, 128, 64, kEnough) ? Tiling{128, 64} : kSmall;
}

std::optional<Tiling> choose_flat_tiling(const Device& device, DType dtype, const Dimensions& out,
                                         std::int64_t depth) {
  constexpr int kMostRows = 4;
  if (device.traits().kind != Device::Traits::Kind::cpu || out[1] > kMostRows) return std::nullopt;
  // Long tiles are few, so the factor must be large enough for threads to share its depth.
  const std::int64_t least_elements = (32 << 20) / bytes_of(dtype);
  return Tiling{kMostRows, out[2] > 1024 && depth >= least_elements / out[2] ? 2048 : 512};
}

template <class T, class Result>
Product<T, Result> make_kernel(const Features& features) {
  using Sum = accum_t<T>;
  const auto body = [features](Left<T> a, Right<T> b, In<Result, N> bias,
                               InOut<Result, B, M, N> out, Left<T> c, Right<T> d) {
    fix_size(Rows, features.tiling.rows);
    fix_size(Cols, features.tiling.cols);
    for (auto [n, i, j] :
         grid(size(B), range(0, size(M), size(Rows)), range(0, size(N), size(Cols)))) {
      const auto left = [&](const Left<T>& x) {
        return load<Rows, K>(x, {minimum(n, size(BA) - 1), i, 0}, {.fill = 0});
      };
      const auto right = [&](const Right<T>& x) {
        return load<K, Cols>(x, {minimum(n, size(BB) - 1), 0, j}, {.fill = 0});
      };
      Tile<Rows, Cols, Sum> sum = matmul(left(a), right(b));
      if (features.has_second_product) sum = matmul_acc(sum, left(c), right(d));
      finish<Rows, Cols, Sum>(features.epilogue, sum, bias, out, n, i, j);
    }
  };
  const auto dots = [features](Left<T> a, Right<T> b, In<Result, N> bias,
                               InOut<Result, B, M, N> out, Left<T> c, Right<T> d) {
    for (auto [n, i, j] : grid(size(B), size(M), size(N))) {
      const auto dot = [&](const Left<T>& x, const Right<T>& y) {
        const auto left = load<1, K>(x, {minimum(n, size(BA) - 1), i, 0}, {.fill = 0});
        const auto right = load<K, 1>(y, {minimum(n, size(BB) - 1), 0, j}, {.fill = 0});
        return row_sum(cast<Sum>(left) * cast<Sum>(transpose(right)));
      };
      Tile<1, 1, Sum> sum = dot(a, b);
      if (features.has_second_product) sum += dot(c, d);
      finish<1, 1, Sum>(features.epilogue, sum, bias, out, n, i, j);
    }
  };
  const KernelOptions options = {.approximate_functions = is_half(Result::dtype),
                                 .tf32 = features.tf32};
  return named(
      features.tiling == kDots ? kernel("matmul", dots, options) : kernel("matmul", body, options),
      {"a", "b", "bias", "out", "c", "d"});
}

PTO_FOR_PRODUCT_TYPES(make_kernel);

}  // namespace pto::detail::tiled
