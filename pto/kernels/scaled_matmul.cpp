#include <pto/kernels/support/matrix_support.hpp>
#include <pto/kernels/support/rounding.hpp>
#include <pto/kernels/support/scaled_product.hpp>
#include <pto/kernels/support/variants.hpp>

namespace pto::kernels {
namespace {

namespace tiled = detail::tiled;

std::int64_t blocks_of(std::int64_t extent) { return detail::divide_up(extent, tiled::kBlock); }

/// Whether there is a scale for each row or column, which is the axis `kept`.
bool check_scales(const Queue& queue, std::string_view argument, const Dimensions& scales,
                  const Dimensions& factor, int kept) {
  const auto fits = [&](int axis) {
    return scales[axis] == 1 || scales[axis] == blocks_of(factor[axis]) ||
           (axis == kept && scales[axis] == factor[axis]);
  };
  if (scales.size() != 2 || !fits(0) || !fits(1))
    detail::refuse("scaled_matmul", queue,
                   std::string{argument} + " has the shape " + detail::to_string(scales) +
                       ", for a factor of " + detail::to_string(factor) +
                       "; along K there is one scale, or one for every 128 elements, and along " +
                       (kept == 0 ? "M" : "N") + " one of those, or one for each element");
  return scales[kept] == factor[kept];
}

}  // namespace

template <detail::Fp8Element A, detail::Fp8Element B, detail::ScaledResult Result>
void scaled_matmul(const Queue& queue, const TensorView<A>& a, const TensorView<B>& b,
                   const TensorView<FP32>& a_scales, const TensorView<FP32>& b_scales,
                   const TensorView<Result>& out,
                   const MatmulOptions<std::type_identity_t<Result>>& options) {
  constexpr std::string_view kName = "scaled_matmul";
  if (a.rank() != 2 || b.rank() != 2 || a.shape()[1] != b.shape()[0])
    detail::refuse(kName, queue,
                   "[M, K] multiplies [K, N], but the factors are " + detail::to_string(a.shape()) +
                       " and " + detail::to_string(b.shape()));
  const std::int64_t rows = a.shape()[0], depth = a.shape()[1], cols = b.shape()[1];
  detail::require_shape(kName, queue, "out", out, {rows, cols});
  const bool by_rows = check_scales(queue, "a_scales", a_scales.shape(), a.shape(), 0);
  const bool by_cols = check_scales(queue, "b_scales", b_scales.shape(), b.shape(), 1);
  const bool by_depth = a_scales.shape()[1] != 1 || b_scales.shape()[0] != 1;
  const std::int64_t blocks = by_depth ? blocks_of(depth) : 1;
  // A tile lies within one block of scales.
  const std::int64_t side = std::min<std::int64_t>(
      tiled::choose_tiling(queue.device, A::dtype, false, {1, rows, cols}, depth).rows,
      tiled::kBlock);
  const tiled::Scaling scaling{{side, side},
                               tiled::checked_epilogue(kName, queue, a, b, out, options),
                               by_rows,
                               by_cols,
                               by_depth};
  detail::kernel_with<tiled::make_scaled_kernel<A, B, Result>>(scaling)(
      queue, a, b,
      detail::repeated_to(kName, queue, "a_scales", a_scales,
                          {by_rows ? rows : blocks_of(rows), blocks}),
      detail::repeated_to(kName, queue, "b_scales", b_scales,
                          {blocks, by_cols ? cols : blocks_of(cols)}),
      options.bias.value_or(detail::unused<Result>(queue, {cols})), detail::with_rank(out, 3));
}

PTO_FOR_SCALED_TYPES(scaled_matmul);

}  // namespace pto::kernels
