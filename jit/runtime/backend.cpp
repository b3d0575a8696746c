#include "jit/runtime/backend.hpp"

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <thread>

#include <sys/mman.h>
#include <unistd.h>

#include "jit/runtime/memory/put_off_work.hpp"

namespace pto::jit {
namespace {

constexpr std::size_t kAlignment = 64;

void* allocate_aligned(std::size_t bytes) {
  return std::aligned_alloc(kAlignment, (bytes / kAlignment + 1) * kAlignment);
}

}  // namespace

Device::Traits Backend::traits() const {
  static const auto cores = static_cast<int>(std::max(std::thread::hardware_concurrency(), 1U));
  static const std::int64_t cache =
      std::max<std::int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 256 << 10);
  return {Device::Traits::Kind::cpu, cores, cache, cache / 2};
}

Notes Backend::explain(const Program& /*program*/, const KernelOptions& options) {
  Notes notes = {{{}, "Each operation runs as it is written, one after another."}};
  note_idle_options(notes, options, {});
  return notes;
}

std::int64_t Backend::free_memory() const {
  std::int64_t bytes = std::int64_t{sysconf(_SC_AVPHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  // Counts the page cache too, which the kernel gives up on demand.
  std::ifstream meminfo{"/proc/meminfo"};
  for (std::string field; meminfo >> field;)
    if (field == "MemAvailable:" && meminfo >> bytes) bytes *= 1024;
  if (std::int64_t limit = 0; std::ifstream{"/sys/fs/cgroup/memory.max"} >> limit)
    bytes = std::min(bytes, limit);
  return bytes;
}

std::shared_ptr<void> Backend::allocate(std::size_t bytes) {
  constexpr std::size_t kMappedFrom = std::size_t{1} << 21;
  if (bytes < kMappedFrom) {
    void* memory = allocate_aligned(bytes);
    if (memory == nullptr) return nullptr;
    return {std::memset(memory, 0, bytes), &std::free};
  }
  // Fresh pages are zero already, and cost nothing until they are touched.
  // Staggering the starts keeps equal positions of several tensors out of one cache set and bank.
  static std::atomic<std::size_t> allocations = 0;
  const std::size_t skipped = allocations++ % 16 * (5 * 4096 + 5 * kAlignment);
  bytes += skipped;
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, bytes, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(memory) + skipped,
          [memory, bytes](void* /*start*/) { munmap(memory, bytes); }};
}

void Backend::upload(void* to, const void* from, std::size_t bytes) {
  settle(byte_range(to, bytes));
  std::memcpy(to, from, bytes);
}
void Backend::download(void* to, const void* from, std::size_t bytes) {
  settle(byte_range(from, bytes));
  std::memcpy(to, from, bytes);
}
void Backend::copy(void* to, const void* from, std::size_t bytes, void* /*stream*/) {
  settle(byte_range(from, bytes));
  settle(byte_range(to, bytes));
  std::memcpy(to, from, bytes);
}

std::shared_ptr<void> Backend::borrow(std::size_t bytes, const Queue& /*queue*/) {
  if (bytes > kLargestOnHeap) return allocate(bytes);
  return {allocate_aligned(bytes), &std::free};
}

void Backend::repeat(void* memory, std::uint32_t pattern, int width, std::size_t count,
                     void* /*stream*/) {
  settle(byte_range(memory, count * width));
  if (width == 1) std::fill_n(static_cast<std::uint8_t*>(memory), count, pattern);
  if (width == 2) std::fill_n(static_cast<std::uint16_t*>(memory), count, pattern);
  if (width == 4) std::fill_n(static_cast<std::uint32_t*>(memory), count, pattern);
}

double Backend::seconds_of(const std::function<void()>& launch, void* /*stream*/) {
  const auto start = std::chrono::steady_clock::now();
  launch();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

std::shared_ptr<void> temporary_memory(const Queue& queue, std::size_t bytes, const Site& site) {
  std::shared_ptr<void> memory = queue.allocator != nullptr
                                     ? queue.allocator->take(bytes, queue)
                                     : queue.device.backend().borrow(bytes, queue);
  if (!memory)
    fail({}, site, "out of memory on {}: there is no room for {} bytes of workspace",
         queue.device.name(), bytes);
  return memory;
}

}  // namespace pto::jit
