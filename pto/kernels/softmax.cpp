#include <pto/kernels/arguments.hpp>
#include <pto/kernels/softmax.hpp>
#include <pto/pto.hpp>

namespace pto::kernels {
namespace {

constexpr Dim<"A"> A;
constexpr Dim<"B"> B;
constexpr Dim<"C"> C;
constexpr Dim<"N"> N;
constexpr Dim<"V"> V;

template <class T>
Tile<1, V, T> softmax_of(const Tile<1, V, T>& row) {
  auto x = cast<accum_t<T>>(row);
  auto e = row_expand_expdif(x, row_max(x));
  return cast<T>(row_expand_div(e, row_sum(e)));
}

template <class T>
void over_rows(In<T, N, V> x, Out<T, N, V> out) {
  for (Index i : grid(size(N))) store(softmax_of(load<1, V>(x, {i, 0})), {i, 0}, out);
}

template <class T>
void over_any_strides(In<T, A, B, C, N, V> x, Out<T, A, B, C, N, V> out) {
  for (auto [a, b, c, i] : grid(size(A), size(B), size(C), size(N)))
    store(softmax_of(load<1, V>(x, {a, b, c, i, 0})), {a, b, c, i, 0}, out);
}

}  // namespace

template <FloatElement T>
void softmax(const Queue& queue, const TensorView<T>& x, const TensorView<T>& out) {
  detail::require_shape("softmax", queue, "out", out.shape(), x.shape());
  if (detail::is_matrix(x) && detail::is_matrix(out)) {
    static const auto rows = kernel("softmax", over_rows<T>);
    rows(queue, detail::as_matrix(x), detail::as_matrix(out));
  } else {
    static const auto strided = kernel("softmax", over_any_strides<T>);
    strided(queue, detail::with_rank(x, detail::kMaxRank),
            detail::with_rank(out, detail::kMaxRank));
  }
}

template void softmax(const Queue&, const TensorView<FP64>&, const TensorView<FP64>&);
template void softmax(const Queue&, const TensorView<FP32>&, const TensorView<FP32>&);
template void softmax(const Queue&, const TensorView<FP16>&, const TensorView<FP16>&);
template void softmax(const Queue&, const TensorView<BF16>&, const TensorView<BF16>&);

}  // namespace pto::kernels
