// Watches the heap, in pto's library too. A sanitizer has its own operator new, and its own hooks.
#include <algorithm>
#include <cstdlib>
#include <new>

#include "tests/support/system.hpp"

namespace {

thread_local std::int64_t allocations = 0;

}  // namespace

#if PTO_SANITIZED
#include <sanitizer/allocator_interface.h>

std::int64_t pto::test::allocation_count() {
  [[maybe_unused]] static const int hooks = __sanitizer_install_malloc_and_free_hooks(
      [](const volatile void* /*memory*/, std::size_t /*bytes*/) { ++allocations; },
      [](const volatile void* /*memory*/) {});
  return allocations;
}

std::int64_t pto::test::heap_bytes() {
  return static_cast<std::int64_t>(__sanitizer_get_current_allocated_bytes());
}
#else
#include <malloc.h>

std::int64_t pto::test::allocation_count() { return allocations; }

std::int64_t pto::test::heap_bytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<std::int64_t>(heap.uordblks + heap.hblkhd);
}

void* operator new(std::size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(std::max<std::size_t>(bytes, 1))) return memory;
  throw std::bad_alloc{};
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }
#endif
