#include "backends/cpu/launch/spare_block.hpp"

#include <atomic>

#include <sys/mman.h>

namespace pto::jit::cpu {
namespace {

struct Mapping {
  std::size_t bytes;
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

  explicit Mapping(std::size_t wanted) : bytes(wanted) { advise(MADV_HUGEPAGE); }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() {
    if (start != MAP_FAILED) munmap(start, bytes);
  }

  void advise(int advice) const {
    if (start != MAP_FAILED) madvise(start, bytes, advice);
  }
};

/// Not behind a lock, which a `fork` could leave held.
std::atomic<Mapping*> spare_mapping = nullptr;

}  // namespace

std::shared_ptr<void> borrow_large_block(std::size_t bytes) {
  std::unique_ptr<Mapping> mapping{spare_mapping.exchange(nullptr)};
  if (mapping == nullptr || mapping->bytes < bytes) {
    mapping.reset();
    mapping = std::make_unique<Mapping>(bytes);
  }
  if (mapping->start == MAP_FAILED) return nullptr;
  void* const start = mapping->start;
  return {start, [returned = mapping.release()](void* /*start*/) {
            returned->advise(MADV_FREE);
            delete spare_mapping.exchange(returned);
          }};
}

}  // namespace pto::jit::cpu
