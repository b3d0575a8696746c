#include "jit/runtime/memory/on_device.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>

#include <pto/lang/control.hpp>
#include <pto/lang/elementwise.hpp>
#include <pto/lang/kernel.hpp>
#include <pto/lang/memory.hpp>
#include <pto/temporary.hpp>

#include "jit/runtime/backend.hpp"
#include "jit/runtime/memory/axes.hpp"
#include "jit/runtime/memory/put_off_work.hpp"

namespace pto::detail {
namespace {

using Views = std::array<Layout, 2>;
constexpr int kLastAxis = kMaxRank - 1;

/// Both views, with the target's closest elements along the last axis, and the source's along that
/// or the one before.
Views in_copying_order(const Layout& to, const Layout& from) {
  Dimensions order = to.shape;
  std::multimap<std::int64_t, int, std::greater<>> axes;
  for (int axis = 0; axis < std::ssize(order); ++axis)
    axes.emplace(std::abs(to.strides[axis]), axis);
  for (std::size_t place = 0; const auto& [stride, axis] : axes) order[place++] = axis;
  Views views = merged_axes(Views{permute(to, order, {}), permute(from, order, {})});
  for (Layout& view : views) {
    const Layout merged = view;
    view.shape = {1, 1, 1, 1, 1};
    view.strides = {0, 0, 0, 0, 0};
    for (std::size_t axis = 0, first = kMaxRank - merged.shape.size(); axis < merged.shape.size();
         ++axis) {
      view.shape[first + axis] = merged.shape[axis];
      view.strides[first + axis] = merged.strides[axis];
    }
  }
  order = {0, 1, 2, 3, 4};
  for (int axis = 0; axis < kLastAxis; ++axis)
    if (views[1].strides[axis] == 1 && order[kLastAxis - 1] == kLastAxis - 1)
      std::swap(order[axis], order[kLastAxis - 1]);
  return {permute(views[0], order, {}), permute(views[1], order, {})};
}

template <int Bytes>
void copy_on_host(const Views& views, std::byte* to, const std::byte* from, int axis = 0) {
  const std::int64_t extent = views[0].shape[axis];
  const std::int64_t to_step = views[0].strides[axis] * Bytes;
  const std::int64_t from_step = views[1].strides[axis] * Bytes;
  if (axis < kLastAxis)
    for (std::int64_t k = 0; k < extent; ++k)
      copy_on_host<Bytes>(views, to + (k * to_step), from + (k * from_step), axis + 1);
  else if (to_step == Bytes && from_step == Bytes)
    std::memcpy(to, from, extent * Bytes);
  else
    for (std::int64_t k = 0; k < extent; ++k)
      std::memcpy(to + (k * to_step), from + (k * from_step), Bytes);
}

constexpr Dim<"A"> A;
constexpr Dim<"B"> B;
constexpr Dim<"C"> C;
constexpr Dim<"R"> R;
constexpr Dim<"N"> N;

template <class T, int Rows, int Cols>
void copy_tiles(Out<T, A, B, C, R, N> to, In<T, A, B, C, R, N> from) {
  for (auto [a, b, c, row, col] :
       grid(size(A), size(B), size(C), range(0, size(R), Rows), range(0, size(N), Cols)))
    store(load<Rows, Cols>(from, {a, b, c, row, col}), {a, b, c, row, col}, to);
}

/// `T` has the size of an element, and no kernel changes the bits of what it only moves.
template <class T>
void copy_as(const Queue& queue, Views views) {
  if (queue.device.uses_host_memory())
    return copy_on_host<bytes_of(T::dtype)>(views, static_cast<std::byte*>(views[0].data),
                                            static_cast<const std::byte*>(views[1].data));
  static const auto squares = kernel("copy", copy_tiles<T, 64, 64>);
  static const auto lines = kernel("copy", copy_tiles<T, 1, 2048>);
  const bool is_crossed = views[1].strides[kLastAxis - 1] == 1 && views[0].shape[kLastAxis - 1] > 1;
  const bool has_lines = !is_crossed && views[0].shape[kLastAxis] >= 1024;
  for (Layout& view : views) view.dtype = T::dtype;
  (has_lines ? lines : squares)(queue, TensorView<T>{views[0]}, TensorView<T>{views[1]});
}

void copy_strided(const Queue& queue, const Views& views) {
  for (const Layout& view : views) jit::settle(jit::byte_range(view));
  switch (bytes_of(views[0].dtype)) {
    case 1: return copy_as<UINT8>(queue, views);
    case 2: return copy_as<BF16>(queue, views);
    case 4: return copy_as<INT32>(queue, views);
    default: return copy_as<INT64>(queue, views);
  }
}

/// Writes each element once, even if the view repeats it.
void spread_element(const Queue& queue, Layout to, const Layout& element) {
  Layout from = element;
  for (std::size_t axis = 0; axis < to.shape.size(); ++axis)
    if (to.strides[axis] == 0) to.shape[axis] = 1;
  if (may_repeat_elements(to) && !queue.device.uses_host_memory()) {
    // A sliding window is no output, but each of its slices along some axes is.
    const auto axis =
        static_cast<int>(std::ranges::min_element(to.shape, {},
                                                  [](std::int64_t extent) {
                                                    return extent > 1 ? extent : jit::kLargestSpan;
                                                  }) -
                         to.shape.begin());
    for (std::int64_t k = 0; k < to.shape[axis]; ++k)
      spread_element(queue, slice(to, axis, k, k + 1, {}), element);
    return;
  }
  from.shape = from.strides = to.shape;
  for (std::size_t axis = 0; axis < to.shape.size(); ++axis) from.strides[axis] = 0;
  copy_strided(queue, in_copying_order(to, from));
}

}  // namespace

void copy_on_device(const Queue& queue, const Layout& to, const Layout& from) {
  const std::int64_t count = element_count(to.shape);
  if (count == 0) return;
  const Views views = in_copying_order(to, from);
  if (is_dense(views[0]) && is_dense(views[1]))
    queue.device.backend().copy(to.data, from.data, count * bytes_of(to.dtype), queue.stream);
  else
    copy_strided(queue, views);
}

void fill_on_device(const Queue& queue, const Layout& layout, std::uint64_t bits) {
  const std::int64_t count = element_count(layout.shape);
  if (count == 0) return;
  jit::Backend& backend = queue.device.backend();
  const int width = std::min(bytes_of(layout.dtype), 4);
  const int pieces = bytes_of(layout.dtype) / width;
  const auto low = static_cast<std::uint32_t>(bits);
  const auto high = static_cast<std::uint32_t>(bits >> 32);
  if ((pieces == 1 || low == high) && is_dense(in_copying_order(layout, layout)[0]))
    return backend.repeat(layout.data, low, width, count * pieces, queue.stream);

  Layout element{queue.device, layout.dtype, nullptr, {1}, {}};
  const std::shared_ptr<void> memory = borrow(element, queue, /*zeroed=*/false);
  backend.repeat(element.data, low, width, 1, queue.stream);
  if (pieces == 2)
    backend.repeat(static_cast<std::byte*>(element.data) + width, high, width, 1, queue.stream);
  spread_element(queue, layout, element);
}

}  // namespace pto::detail
