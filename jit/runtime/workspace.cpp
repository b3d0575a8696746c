#include <algorithm>

#include <pto/host/workspace.hpp>

#include "jit/runtime/backend.hpp"

namespace pto::detail {

std::shared_ptr<void> borrow(Layout& layout, const Queue& queue) {
  const Site site{"workspace", queue.where};
  jit::Backend& backend = queue.device.backend();
  if (backend.uses_host_memory()) return allocate(layout, site);
  const std::int64_t elements = std::max<std::int64_t>(element_count(layout.shape), 1);
  std::shared_ptr<void> memory{
      backend.borrow(elements * bytes_of(layout.dtype), queue.stream),
      [&backend, stream = queue.stream](void* borrowed) { backend.give_back(borrowed, stream); }};
  layout = make_layout(queue.device, layout.dtype, memory.get(), true, layout.shape, {}, site);
  return memory;
}

}  // namespace pto::detail
