#include <algorithm>

#include <pto/host/workspace.hpp>

#include "jit/runtime/backend.hpp"

namespace pto::detail {

std::shared_ptr<void> borrow(Layout& layout, const Queue& queue) {
  jit::Backend& backend = queue.device.backend();
  if (backend.uses_host_memory()) return allocate(layout, {"workspace", queue.where});
  const std::int64_t elements = std::max<std::int64_t>(element_count(layout.shape), 1);
  std::shared_ptr<void> memory{
      backend.borrow(elements * bytes_of(layout.dtype), queue.stream),
      [&backend, stream = queue.stream](void* borrowed) { backend.give_back(borrowed, stream); }};
  // Not by make_layout: a graph that is being captured has no memory behind its pointers yet.
  layout.data = memory.get();
  layout.strides = layout.shape;
  std::int64_t stride = 1;
  for (std::size_t axis = layout.shape.size(); axis-- > 0; stride *= layout.shape[axis])
    layout.strides[axis] = stride;
  return memory;
}

}  // namespace pto::detail
