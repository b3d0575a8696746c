#include <pto/kernels/support/tiled_product.hpp>
#include <pto/kernels/support/variants.hpp>

namespace pto::kernels {
namespace {

/// The shape of the product.
Dimensions check_factors(const Queue& queue, const Dimensions& a, const Dimensions& b) {
  const auto is_matrix = [](const Dimensions& shape) {
    return shape.size() == 2 || shape.size() == 3;
  };
  const auto batch = [](const Dimensions& shape) { return shape.size() == 3 ? shape[0] : 1; };
  if (!is_matrix(a) || !is_matrix(b) || a.back() != b[b.size() - 2] ||
      (batch(a) != batch(b) && batch(a) != 1 && batch(b) != 1))
    detail::refuse("matmul", queue,
                   "[M, K] or [B, M, K] multiplies [K, N] or [B, K, N], but the factors are " +
                       detail::to_string(a) + " and " + detail::to_string(b));
  if (a.size() == 2 && b.size() == 2) return {a[0], b[1]};
  return {batch(a) == 1 ? batch(b) : batch(a), a[a.size() - 2], b.back()};
}

detail::tiled::Tiling tiling_for(const Device& device, DType dtype, bool tf32,
                                 const Dimensions& out, std::int64_t depth,
                                 const Dimensions& b_strides) {
  namespace tiled = detail::tiled;
  // One row uses each element of the right factor once, so packing it would gain nothing.
  if (out[1] == 1 && b_strides[b_strides.size() - 2] == 1 &&
      device.traits().kind != Device::Traits::Kind::npu)
    return tiled::kDots;
  if (b_strides.back() == 1)
    if (const auto flat = tiled::choose_flat_tiling(device, dtype, out, depth)) return *flat;
  return tiled::choose_tiling(device, dtype, tf32 && dtype == DType::FP32, out, depth);
}

}  // namespace

template <Element T, detail::ProductOf<T> Result>
void matmul(const Queue& queue, const TensorView<T>& a, const TensorView<T>& b,
            const TensorView<Result>& out,
            const MatmulOptions<std::type_identity_t<Result>>& options) {
  detail::require_shape("matmul", queue, "out", out.shape(),
                        check_factors(queue, a.shape(), b.shape()));
  namespace tiled = detail::tiled;
  const tiled::Epilogue epilogue = tiled::checked_epilogue("matmul", queue, a, b, out, options);
  const TensorView<Result> products = detail::with_rank(out, 3);
  const tiled::Tiling tiling = tiling_for(queue.device, T::dtype, options.tf32, products.shape(),
                                          a.shape().back(), b.strides());
  detail::kernel_with<tiled::make_kernel<T, Result>>(
      tiled::Features{tiling, epilogue, options.tf32})(
      queue, detail::with_rank(a, 3), detail::with_rank(b, 3),
      options.bias.value_or(detail::unused<Result>(queue, {out.shape().back()})), products);
}

PTO_FOR_PRODUCT_TYPES(matmul);

}  // namespace pto::kernels
