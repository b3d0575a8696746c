#include <pto/kernels/support/instantiate.hpp>
#include <pto/kernels/support/row_major.hpp>
#include <pto/kernels/support/rows.hpp>
#include <pto/kernels/support/variants.hpp>
#include <pto/temporary.hpp>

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
  if (may_repeat_elements(layout)) return std::nullopt;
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
TensorView<T> row_major(const Queue& queue, const TensorView<T>& view) {
  // A view of another device is for the caller's own launch to refuse.
  if (view.strides().back() == 1 || view.device() != queue.device) return view;
  const TensorView<T> from = with_rank(view, kMaxRank);
  const std::optional<Dimensions> order = order_for_copy(layout_of(from));
  if (!order) return view;
  const TemporaryTensor<T> dense{queue, view.shape()};
  kernel_of<copy_transposed<T>>("copy_transposed")(queue,
                                                   from.permute(*order).permute({0, 1, 2, 4, 3}),
                                                   with_rank<T>(dense, kMaxRank).permute(*order));
  return dense;
}

PTO_FOR_FLOAT_TYPES(row_major);

}  // namespace pto::detail
