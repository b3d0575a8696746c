// Replaces operator new, in pto's library too, in order to count its calls.
#include <algorithm>
#include <cstdlib>
#include <new>

#include "tests/support/system.hpp"

namespace {

thread_local std::int64_t allocations = 0;

}  // namespace

std::int64_t pto::test::allocation_count() { return allocations; }

void* operator new(std::size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(std::max<std::size_t>(bytes, 1))) return memory;
  throw std::bad_alloc{};
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }
