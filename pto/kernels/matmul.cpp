#include <pto/kernels/support/tiled_product.hpp>
#include <pto/kernels/support/variants.hpp>

namespace pto::detail::tiled {
namespace {

/// The shape of the product.
Dimensions check_factors(const Queue& queue, const Dimensions& a, const Dimensions& b) {
  const auto is_matrix = [](const Dimensions& shape) {
    return shape.size() == 2 || shape.size() == 3;
  };
  const auto batch = [](const Dimensions& shape) { return shape.size() == 3 ? shape[0] : 1; };
  if (!is_matrix(a) || !is_matrix(b) || a.back() != b[b.size() - 2] ||
      (batch(a) != batch(b) && batch(a) != 1 && batch(b) != 1))
    refuse("matmul", queue,
           "[M, K] or [B, M, K] multiplies [K, N] or [B, K, N], but the factors are " +
               to_string(a) + " and " + to_string(b));
  if (a.size() == 2 && b.size() == 2) return {a[0], b[1]};
  return {batch(a) == 1 ? batch(b) : batch(a), a[a.size() - 2], b.back()};
}

Tiling tiling_for(const Device& device, DType dtype, bool tf32, const Dimensions& out,
                  std::int64_t depth, const Dimensions& b_strides) {
  // One row uses each element of the right factor once, so packing it would gain nothing.
  if (out[1] == 1 && b_strides[b_strides.size() - 2] == 1 &&
      device.traits().kind != Device::Traits::Kind::npu)
    return kDots;
  if (b_strides.back() == 1)
    if (const auto flat = choose_flat_tiling(device, dtype, out, depth)) return *flat;
  return choose_tiling(device, dtype, tf32 && dtype == DType::FP32, out, depth);
}

}  // namespace

template <class T, class Result>
void multiply(const Queue& queue, const TensorView<T>& a, const TensorView<T>& b,
              const std::optional<TensorView<T>>& c, const std::optional<TensorView<T>>& d,
              const TensorView<Result>& out, const kernels::MatmulOptions<Result>& options) {
  require_shape("matmul", queue, "out", out.shape(), check_factors(queue, a.shape(), b.shape()));
  const Epilogue epilogue = checked_epilogue("matmul", queue, a, b, out, options);
  const TensorView<Result> products = with_rank(out, 3);
  const Tiling tiling = tiling_for(queue.device, T::dtype, options.tf32, products.shape(),
                                   a.shape().back(), b.strides());
  kernel_with<make_kernel<T, Result>>(Features{tiling, epilogue, options.tf32, c && d})(
      queue, with_rank(a, 3), with_rank(b, 3),
      options.bias.value_or(unused<Result>(queue, {out.shape().back()})), products,
      with_rank(c.value_or(unused<T>(queue, a.shape())), 3),
      with_rank(d.value_or(unused<T>(queue, b.shape())), 3));
}

PTO_FOR_PRODUCT_TYPES(multiply);

}  // namespace pto::detail::tiled

namespace pto::kernels {

template <Element T, detail::ProductOf<T> Result>
void matmul(const Queue& queue, const TensorView<T>& a, const TensorView<T>& b,
            const TensorView<Result>& out,
            const MatmulOptions<std::type_identity_t<Result>>& options) {
  detail::tiled::multiply<T, Result>(queue, a, b, std::nullopt, std::nullopt, out, options);
}

PTO_FOR_PRODUCT_TYPES(matmul);

}  // namespace pto::kernels
