#include <pto/kernels/support/aligned_factor.hpp>
#include <pto/kernels/support/matrix_support.hpp>
#include <pto/kernels/support/tiled_product.hpp>

namespace pto::kernels {
namespace {

using detail::tiled::Tiling;

/// With so few tiles a GPU waits for memory, and deep trips keep more of it in flight.
Tiling choose_small_gpu_tiling(DType dtype, std::int64_t rows, std::int64_t depth) {
  if (!detail::is_half(dtype) || depth < 256) return Tiling::Small;
  if (rows > 32) return Tiling::Deep;
  return rows > 16 ? Tiling::Rows32 : Tiling::Rows16;
}

/// The largest tiles that are mostly filled, and numerous enough to keep the device busy.
Tiling choose_tiling(const Device& device, DType dtype, const Dimensions& out, std::int64_t depth,
                     bool has_dense_columns) {
  using Kind = Device::Traits::Kind;
  const Device::Traits traits = device.traits();
  // One row uses each element of the right factor once, so packing it would gain nothing.
  if (out[1] == 1 && has_dense_columns && traits.kind != Kind::npu) return Tiling::Dots;
  const auto suits = [&](std::int64_t rows, std::int64_t cols, std::int64_t least_tiles) {
    const std::int64_t tiles = out[0] * ((out[1] + rows - 1) / rows) * ((out[2] + cols - 1) / cols);
    return 2 * out[1] > rows && 2 * out[2] > cols && tiles >= least_tiles;
  };
  constexpr int kEnoughForGpu = 96;
  constexpr int kWideSumBytes = 128 * 256 * 4;
  switch (traits.kind) {
    case Kind::cpu:
      // A CPU packs only the right factor, so tall tiles share that work best.
      if (suits(512, 128, 4 * traits.cores)) return Tiling::Tall;
      return suits(128, 128, 2 * traits.cores) ? Tiling::Square : Tiling::Deep;
    case Kind::npu: return Tiling::Small;
    default:
      if (traits.accumulator_bytes >= kWideSumBytes && suits(128, 256, kEnoughForGpu))
        return Tiling::Wide;
      return suits(128, 128, kEnoughForGpu) ? Tiling::Square
                                            : choose_small_gpu_tiling(dtype, out[1], depth);
  }
}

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

}  // namespace

template <Element T, detail::ProductOf<T> Result>
void matmul(const Queue& queue, const TensorView<T>& a, const TensorView<T>& b,
            const TensorView<Result>& out,
            const MatmulOptions<std::type_identity_t<Result>>& options) {
  detail::require_shape("matmul", queue, "out", out.shape(),
                        check_factors(queue, a.shape(), b.shape()));
  if (options.bias)
    detail::require_shape("matmul", queue, "bias", options.bias->shape(), {out.shape().back()});
  if (!FloatElement<T> && options.activation > Activation::relu)
    detail::refuse("matmul", queue, "an integer product takes no activation but relu");
  // The launch cannot tell, as it may be given a copy of a factor.
  if (out.overlaps(a) || out.overlaps(b))
    detail::refuse("matmul", queue,
                   "out is one of the factors, or overlaps one; every tile of it reads them");

  const TensorView<Result> products = detail::with_rank(out, 3);
  const Dimensions& shape = products.shape();
  const std::int64_t depth = a.shape().back();
  const detail::tiled::Features features{
      choose_tiling(queue.device, T::dtype, shape, depth, b.strides()[b.rank() - 2] == 1),
      options.bias.has_value(), options.activation, options.tf32};
  const TensorView<T> left = detail::aligned_factor(queue, detail::with_rank(a, 3), shape[2]);
  const TensorView<T> right = detail::aligned_factor(queue, detail::with_rank(b, 3), shape[1]);
  detail::kernel_with<detail::tiled::make_kernel<T, Result>>(features)(
      queue, detail::repeated_to("matmul", queue, "a", left, {shape[0], shape[1], depth}),
      detail::repeated_to("matmul", queue, "b", right, {shape[0], depth, shape[2]}),
      options.bias.value_or(detail::unused<Result>(queue, {shape[2]})), products);
}

PTO_FOR_PRODUCT_TYPES(matmul);

}  // namespace pto::kernels
