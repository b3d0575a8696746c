#include <pto/kernels/support/tiled_product.hpp>
#include <pto/kernels/support/variants.hpp>

namespace pto::detail::tiled {
namespace {

template <class T, class Result, int Rows, int Cols>
Product<T, Result> tiled_product(const Features& features) {
  using Sum = accum_t<T>;
  const auto body = [features](In<T, BA, M, K> a, In<T, BB, K, N> b, In<Result, N> bias,
                               InOut<Result, B, M, N> out) {
    for (auto [n, i, j] : grid(size(B), range(0, size(M), Rows), range(0, size(N), Cols))) {
      const auto left = load<Rows, K>(a, {minimum(n, size(BA) - 1), i, 0}, {.fill = 0});
      const auto right = load<K, Cols>(b, {minimum(n, size(BB) - 1), 0, j}, {.fill = 0});
      if constexpr (Cols == 1)
        finish<1, 1, Sum>(features.epilogue, row_sum(cast<Sum>(left) * cast<Sum>(transpose(right))),
                          bias, out, n, i, j);
      else
        finish<Rows, Cols, Sum>(features.epilogue, matmul(left, right), bias, out, n, i, j);
    }
  };
  return named(kernel("matmul", body,
                      {.approximate_functions = is_half(Result::dtype), .tf32 = features.tf32}),
               {"a", "b", "bias", "out"});
}

}  // namespace

Tiling choose_tiling(const Device& device, DType dtype, const Dimensions& out, std::int64_t depth) {
  const Device::Traits traits = device.traits();
  const auto suits = [&](std::int64_t rows, std::int64_t cols, std::int64_t least_tiles) {
    const std::int64_t tiles = out[0] * ((out[1] + rows - 1) / rows) * ((out[2] + cols - 1) / cols);
    return 2 * out[1] > rows && 2 * out[2] > cols && tiles >= least_tiles;
  };
  if (traits.kind == Device::Traits::Kind::npu) return Tiling::Small;
  if (traits.kind == Device::Traits::Kind::cpu) {
    // A CPU packs only the right factor, so tall tiles share that work best.
    if (suits(512, 128, 4 * traits.cores)) return Tiling::Tall;
    return suits(128, 128, 2 * traits.cores) ? Tiling::Square : Tiling::Small;
  }
  constexpr int kEnough = 96;
  if (traits.accumulator_bytes >= 128 * 256 * 4) {
    if (bytes_of(dtype) <= 2 && suits(128, 256, kEnough)) return Tiling::Wide;
    if (dtype == DType::FP32 && suits(256, 128, kEnough)) return Tiling::High;
  }
  // The compiler shares a long sum among several blocks.
  const std::int64_t shares = std::max<std::int64_t>(depth * bytes_of(dtype) / 4096, 1);
  if (suits(128, 128, kEnough / shares)) return Tiling::Square;
  if (is_half(dtype) && out[1] <= 32) return out[1] > 16 ? Tiling::Rows32 : Tiling::Rows16;
  return is_half(dtype) && suits(128, 64, kEnough) ? Tiling::Narrow : Tiling::Small;
}

template <class T, class Result>
Product<T, Result> make_kernel(const Features& features) {
  const Tiling tiling = features.tiling;
  if constexpr (bytes_of(T::dtype) <= 2)
    if (tiling == Tiling::Wide) return tiled_product<T, Result, 128, 256>(features);
  if constexpr (T::dtype == DType::FP32)
    if (tiling == Tiling::High) return tiled_product<T, Result, 256, 128>(features);
  if constexpr (is_half(T::dtype)) {
    if (tiling == Tiling::Rows16) return tiled_product<T, Result, 16, 32>(features);
    if (tiling == Tiling::Rows32) return tiled_product<T, Result, 32, 32>(features);
    if (tiling == Tiling::Narrow) return tiled_product<T, Result, 128, 64>(features);
  }
  if (tiling == Tiling::Dots) return tiled_product<T, Result, 1, 1>(features);
  if (tiling == Tiling::Tall) return tiled_product<T, Result, 512, 128>(features);
  if (tiling == Tiling::Small) return tiled_product<T, Result, 64, 64>(features);
  return tiled_product<T, Result, 128, 128>(features);
}

PTO_FOR_PRODUCT_TYPES(make_kernel);

}  // namespace pto::detail::tiled
