#include <cmath>

#include <pto/kernels/support/flash_attention.hpp>
#include <pto/kernels/support/instantiate.hpp>
#include <pto/kernels/support/matrix_support.hpp>

namespace pto::kernels {
namespace {

using detail::flash::Tiles;

Tiles choose_tiles(const Device& device, DType dtype, std::int64_t queries, std::int64_t head) {
  using Kind = Device::Traits::Kind;
  const Device::Traits traits = device.traits();
  if (queries <= 32 || traits.kind == Kind::npu) return Tiles::Small;
  if (traits.kind == Kind::cpu) return Tiles::Large;
  if (!detail::is_half(dtype)) return Tiles::Small;
  // Tensor cores read the queries, keys and values from shared memory: 256 rows in all, at the
  // largest heads.
  constexpr std::int64_t kRows = 256;
  return kRows * head * detail::bytes_of(dtype) < traits.on_chip_bytes ? Tiles::Large
                                                                       : Tiles::Middling;
}

template <class T>
TensorView<T> as_columns(const TensorView<T>& view) {
  return detail::with_rank(view, 4).permute({1, 2, 3, 0});
}

void check_heads(const Queue& queue, const Dimensions& q, const Dimensions& k) {
  const auto refuse = [&](const std::string& rule) {
    detail::refuse(
        "attention", queue,
        rule + ", but q is " + detail::to_string(q) + " and k is " + detail::to_string(k));
  };
  if (q.size() != 4 || k.size() != 4 || q[0] != k[0] || q[3] != k[3])
    refuse("q must be [B, H, Sq, D] and k [B, G, Sk, D]");
  if (q[1] > 0 && (k[1] == 0 || q[1] % k[1] != 0)) refuse("the heads of k must divide those of q");
  if (q[3] < 1 || q[3] > detail::flash::kLargestHead) refuse("the head size must be from 1 to 256");
}

}  // namespace

template <FloatElement T>
void attention(const Queue& queue, const TensorView<T>& q, const TensorView<T>& k,
               const TensorView<T>& v, const TensorView<T>& out,
               const AttentionOptions<std::type_identity_t<T>>& options) {
  const Dimensions& shape = q.shape();
  check_heads(queue, shape, k.shape());
  const auto require = [&](const char* name, const auto& view, const Dimensions& wanted) {
    detail::require_shape("attention", queue, name, view.shape(), wanted);
  };
  require("v", v, k.shape());
  require("out", out, shape);
  if (options.query_lengths) require("query_lengths", *options.query_lengths, {shape[0]});
  if (options.key_lengths) require("key_lengths", *options.key_lengths, {shape[0]});
  if (options.log_sum_exp)
    require("log_sum_exp", *options.log_sum_exp, {shape[0], shape[1], shape[2]});
  if (detail::starts_together(out, k) || detail::starts_together(out, v))
    detail::refuse("attention", queue, "out is k or v, which every query reads");

  const Dimensions scores{shape[0], shape[1], shape[2], k.shape()[2]};
  const double scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(shape[3])));
  const std::int64_t head = (shape[3] + 31) / 32 * 32;
  const detail::flash::Features features{head,
                                         choose_tiles(queue.device, T::dtype, shape[2], head),
                                         options.causal,
                                         options.query_lengths.has_value(),
                                         options.key_lengths.has_value(),
                                         options.bias.has_value(),
                                         options.log_sum_exp.has_value(),
                                         options.bias || !(scale > 1e-30 && scale < 1e30)};
  const auto no_lengths = detail::unused<INT32>(queue, {shape[0]});
  detail::kernel_with<detail::flash::make_kernel<T>>(features)(
      queue, q, k, v, out, options.query_lengths.value_or(no_lengths),
      options.key_lengths.value_or(no_lengths),
      options.bias ? detail::repeated_to("attention", queue, "bias", *options.bias, scores)
                   : detail::unused<T>(queue, scores),
      options.log_sum_exp ? as_columns(*options.log_sum_exp)
                          : detail::unused<accum_t<T>>(queue, {0, shape[1], shape[2], 1}),
      scale);
}

PTO_FOR_FLOAT_TYPES(attention);

}  // namespace pto::kernels
