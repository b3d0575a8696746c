#include <pto/kernels/support/row_major.hpp>
#include <pto/kernels/support/rows.hpp>
#include <pto/kernels/support/variants.hpp>

#include "jit/runtime/memory/overlap.hpp"

namespace pto::detail {
namespace {

using namespace rows;

constexpr int kSide = 64;
/// A smaller tensor stays in the cache, and a copy would cost more than it saves.
constexpr std::int64_t kFewestElements = 1 << 18;

template <class T>
void copy_transposed(In<T, A, B, C, V, N> from, RowsOut<T> to) {
  for (auto [matrix, column, row] :
       grid(size(A) * size(B) * size(C), range(0, size(V), kSide), range(0, size(N), kSide))) {
    const Index a = matrix / size(C) / size(B), b = matrix / size(C) % size(B),
                c = matrix % size(C);
    store(transpose(load<kSide, kSide>(from, {a, b, c, column, row})), {a, b, c, row, column}, to);
  }
}

/// The order of axes that puts the contiguous one second to last, if a copy is worth making.
std::optional<Dimensions> order_for_copy(const Layout& layout) {
  constexpr int kLast = kMaxRank - 1;
  if (element_count(layout.shape) < kFewestElements || layout.shape[kLast] < kSide)
    return std::nullopt;
  // A copy would hold every repeat of a broadcast or a sliding window.
  if (jit::may_repeat_elements(layout)) return std::nullopt;
  for (int axis = 0; axis < kLast; ++axis) {
    if (layout.strides[axis] != 1 || layout.shape[axis] < kSide / 4) continue;
    Dimensions order{0, 1, 2, 3, 4};
    std::swap(order[axis], order[kLast - 1]);
    return order;
  }
  return std::nullopt;
}

}  // namespace

template <FloatElement T>
RowMajor<T>::RowMajor(const Queue& queue, const TensorView<T>& view) : TensorView<T>(view) {
  // A view of another device is for the caller's own launch to refuse.
  if (view.strides().back() == 1 || view.device() != queue.device) return;
  const TensorView<T> from = with_rank(view, kMaxRank);
  const std::optional<Dimensions> order = order_for_copy(layout_of(from));
  if (!order) return;
  this->layout_ = layout_of(copy_.emplace(queue, view.shape()));
  const auto& copy = kernel_of<copy_transposed<T>>("copy_transposed");
  copy(queue, from.permute(*order).permute({0, 1, 2, 4, 3}),
       with_rank<T>(*this, kMaxRank).permute(*order));
}

template class RowMajor<FP64>;
template class RowMajor<FP32>;
template class RowMajor<FP16>;
template class RowMajor<BF16>;

}  // namespace pto::detail
