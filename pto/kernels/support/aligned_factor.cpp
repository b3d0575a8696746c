#include <cstdlib>

#include <pto/kernels/support/aligned_factor.hpp>
#include <pto/kernels/support/instantiate.hpp>
#include <pto/kernels/support/rounding.hpp>
#include <pto/kernels/support/variants.hpp>
#include <pto/pto.hpp>
#include <pto/temporary.hpp>

namespace pto::detail {
namespace {

constexpr Dim<"B"> B;
constexpr Dim<"lines"> L;
constexpr Dim<"V"> V;

constexpr int kPaddedBytes = 128;
constexpr std::int64_t kFewestUses = 128;
/// Fewer multiplications take no longer than one more launch.
constexpr double kLeastWork = 1 << 26;

template <class T>
void copy_lines(In<T, B, L, V> from, Out<T, B, L, V> to) {
  for (auto [b, line] : grid(size(B), size(L)))
    store(load<1, V>(from, {b, line, 0}), {b, line, 0}, to);
}

/// `lines` is a factor with its smallest stride last.
bool is_worth_copying(const Layout& lines, std::int64_t uses, int alignment) {
  const int bytes = bytes_of(lines.dtype);
  const double work = static_cast<double>(element_count(lines.shape)) * static_cast<double>(uses);
  if (bytes > 2 || uses < kFewestUses || work < kLeastWork || lines.shape[2] * bytes < kPaddedBytes)
    return false;
  bool is_aligned =
      lines.strides[2] == 1 && reinterpret_cast<std::uintptr_t>(lines.data) % alignment == 0;
  for (int axis = 0; axis < 2; ++axis)
    is_aligned &= lines.shape[axis] == 1 || lines.strides[axis] * bytes % alignment == 0;
  // A copy would hold every repeat of a broadcast or a sliding window.
  return !is_aligned && !may_repeat_elements(lines);
}

}  // namespace

template <Element T>
TensorView<T> aligned_factor(const Queue& queue, const TensorView<T>& factor, std::int64_t uses) {
  const Device::Traits traits = queue.device.traits();
  // A view of another device is for the product's own launch to refuse.
  if (traits.kind != Device::Traits::Kind::gpu || factor.device() != queue.device) return factor;
  const bool by_columns = std::abs(factor.strides()[1]) < std::abs(factor.strides()[2]);
  const Dimensions order = by_columns ? Dimensions{0, 2, 1} : Dimensions{0, 1, 2};
  const TensorView<T> lines = factor.permute(order);
  if (!is_worth_copying(layout_of(lines), uses, traits.alignment)) return factor;

  Dimensions padded = lines.shape();
  padded[2] = round_up(padded[2], kPaddedBytes / bytes_of(T::dtype));
  const TensorView<T> copied = TemporaryTensor<T>{queue, padded}.slice(2, 0, lines.shape()[2]);
  kernel_of<copy_lines<T>>("copy_lines")(queue, lines, copied);
  return copied.permute(order);
}

PTO_FOR_FLOAT_TYPES(aligned_factor);
template decltype(aligned_factor<INT8>) aligned_factor<INT8>;

}  // namespace pto::detail
