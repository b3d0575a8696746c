// Making and reshaping views.
#include <algorithm>

#include <fmt/ranges.h>

#include <pto/temporary.hpp>

#include "jit/runtime/backend.hpp"
#include "jit/runtime/memory/axes.hpp"

namespace pto {

void Dimensions::push_back(std::int64_t value, std::source_location where) {
  if (size_ == values_.size())
    jit::fail({}, detail::Site{"shape", where},
              "a tensor has at most {} dimensions, but {} goes on with {}", values_.size(),
              detail::to_string(*this), value);
  values_[size_++] = value;
}

namespace detail {
namespace {

using jit::fail;
using jit::kLargestSpan;

void check_shape(const Dimensions& shape, const Site& site) {
  if (shape.size() == 0)
    fail({}, site, "a tensor has at least one dimension; use the shape {{1}} for one element");
  long double count = 1;
  for (const std::int64_t extent : shape) {
    if (extent < 0) fail({}, site, "the shape {} has a negative extent", to_string(shape));
    count *= static_cast<long double>(std::max<std::int64_t>(extent, 1));
  }
  if (count > kLargestSpan) fail({}, site, "the shape {} has too many elements", to_string(shape));
}

Dimensions dense_strides(const Dimensions& shape) {
  Dimensions strides = shape;
  std::int64_t step = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = step;
    step *= std::max<std::int64_t>(shape[axis], 1);
  }
  return strides;
}

/// `shape`, with any -1 in it chosen to give it as many elements as `model`.
Dimensions with_count(Dimensions shape, const Dimensions& model, const Site& site) {
  const Dimensions given = shape;
  if (std::ranges::count(given, -1) > 1)
    fail({}, site, "only one extent of {} may be -1", to_string(given));
  const auto open = static_cast<std::size_t>(std::ranges::find(given, -1) - given.begin());
  if (open < shape.size()) shape[open] = 1;
  check_shape(shape, site);
  if (open < shape.size() && element_count(shape) > 0)
    shape[open] = element_count(model) / element_count(shape);
  if (element_count(shape) != element_count(model))
    fail({}, site, "the {} elements of the shape {} do not fill {}", element_count(model),
         to_string(model), to_string(given));
  return shape;
}

}  // namespace

std::string on_another_device(const Device& tensor, const Device& launch) {
  return fmt::format("is on the device {}, but the launch is on {}", tensor.name(), launch.name());
}

std::int64_t element_count(const Dimensions& shape) {
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) count *= extent;
  return count;
}

std::string to_string(const Dimensions& dimensions) {
  return fmt::format("[{}]", fmt::join(dimensions, ", "));
}

Layout make_layout(const Device& device, DType dtype, const void* data, bool writable,
                   const Dimensions& shape, const std::optional<Dimensions>& strides,
                   const Site& site) {
  check_shape(shape, site);
  const Layout layout{
      device,  dtype, const_cast<void*>(data), shape, strides ? *strides : dense_strides(shape),
      writable};
  if (layout.strides.size() != shape.size())
    fail({}, site, "the shape {} and the strides {} differ in length", to_string(shape),
         to_string(layout.strides));
  if (element_count(shape) == 0) return layout;

  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    if (const std::int64_t most = kLargestSpan / std::max<std::int64_t>(shape[axis] - 1, 1);
        shape[axis] > 1 && (layout.strides[axis] > most || layout.strides[axis] < -most))
      fail({}, site, "the strides {} reach past any address for the shape {}",
           to_string(layout.strides), to_string(shape));
  if (data == nullptr)
    fail({}, site, "the pointer is null, but the shape {} has elements", to_string(shape));
  if (reinterpret_cast<std::uintptr_t>(data) % bytes_of(dtype) != 0)
    fail({}, site, "the pointer {} is not a multiple of {} bytes, the size of {}", data,
         bytes_of(dtype), name_of(dtype));
  if (!device.backend().can_access(data))
    fail({}, site, "the pointer {} is not memory of {}; copy the data into a Tensor on that device",
         data, device.name());
  return layout;
}

std::shared_ptr<void> allocate(Layout& layout, const Site& site) {
  check_shape(layout.shape, site);
  const std::int64_t bytes = element_count(layout.shape) * bytes_of(layout.dtype);
  std::shared_ptr<void> memory = layout.device.backend().allocate(static_cast<std::size_t>(bytes));
  if (!memory)
    fail({}, site, "out of memory on {}: {} {} needs {} bytes, and {} are free",
         layout.device.name(), name_of(layout.dtype), to_string(layout.shape), bytes,
         layout.device.free_memory());
  layout.data = memory.get();
  layout.strides = dense_strides(layout.shape);
  return memory;
}

std::shared_ptr<void> borrow(Layout& layout, const Queue& queue, bool zeroed) {
  const Site site{"TemporaryTensor", queue.where};
  check_shape(layout.shape, site);
  const std::int64_t bytes =
      std::max<std::int64_t>(element_count(layout.shape), 1) * bytes_of(layout.dtype);
  std::shared_ptr<void> memory = jit::temporary_memory(queue, bytes, site);
  if (zeroed) queue.device.backend().clear(memory.get(), bytes, queue.stream);
  // Not by make_layout: a graph that is being captured has no memory behind its pointers yet.
  layout.data = memory.get();
  layout.strides = dense_strides(layout.shape);
  return memory;
}

Layout slice(const Layout& layout, int axis, std::int64_t start, std::int64_t stop,
             const Site& site) {
  if (axis < 0 || axis >= std::ssize(layout.shape) || start < 0 || start > stop ||
      stop > layout.shape[axis])
    fail({}, site, "elements {} to {} of axis {} are not inside the shape {}", start, stop, axis,
         to_string(layout.shape));
  Layout part = layout;
  part.shape[axis] = stop - start;
  if (element_count(part.shape) > 0)
    part.data = static_cast<std::byte*>(layout.data) +
                (start * layout.strides[axis] * bytes_of(layout.dtype));
  return part;
}

Layout reshape(const Layout& layout, const Dimensions& shape, const Site& site) {
  Layout view = layout;
  view.shape = with_count(shape, layout.shape, site);
  view.strides = dense_strides(view.shape);
  if (element_count(view.shape) == 0) return view;
  // Each run of old axes that step as one is shared out among new axes.
  const Layout runs = merged_axes(std::array{layout})[0];
  std::size_t run = runs.shape.size() - 1;
  std::int64_t taken = 1;
  for (std::size_t axis = view.shape.size(); axis-- > 0;) {
    if (taken == runs.shape[run] && run > 0 && view.shape[axis] > 1) {
      --run;
      taken = 1;
    }
    view.strides[axis] = runs.strides[run] * taken;
    taken *= view.shape[axis];
    if (runs.shape[run] % taken != 0)
      fail({}, site,
           "no strides show the shape {} with the strides {} as {}; copy it into a Tensor first",
           to_string(layout.shape), to_string(layout.strides), to_string(view.shape));
  }
  return view;
}

Layout permute(const Layout& layout, const Dimensions& order, const Site& site) {
  const std::int64_t axes[] = {0, 1, 2, 3, 4};
  if (!std::ranges::is_permutation(order, std::span{axes}.first(layout.shape.size())))
    fail({}, site, "{} does not name each axis of {} once", to_string(order),
         to_string(layout.shape));
  Layout view = layout;
  for (std::size_t axis = 0; axis < order.size(); ++axis) {
    view.shape[axis] = layout.shape[order[axis]];
    view.strides[axis] = layout.strides[order[axis]];
  }
  return view;
}

}  // namespace detail
}  // namespace pto
