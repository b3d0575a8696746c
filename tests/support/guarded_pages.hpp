#pragma once

#include <cerrno>
#include <cstddef>
#include <system_error>

#include <sys/mman.h>
#include <unistd.h>

namespace pto::test {

/// Lazily mapped pages between two that fault when touched.
class GuardedPages {
 public:
  explicit GuardedPages(std::size_t bytes)
      : page_(sysconf(_SC_PAGESIZE)),
        bytes_((bytes + page_ - 1) / page_ * page_),
        mapping_(
            static_cast<std::byte*>(mmap(nullptr, bytes_ + (2 * page_), PROT_NONE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
    if (mapping_ == MAP_FAILED || mprotect(begin(), bytes_, PROT_READ | PROT_WRITE) != 0)
      throw std::system_error{errno, std::generic_category(), "mmap"};
  }
  GuardedPages(const GuardedPages&) = delete;
  GuardedPages& operator=(const GuardedPages&) = delete;
  ~GuardedPages() { munmap(mapping_, bytes_ + (2 * page_)); }

  [[nodiscard]] void* begin() const { return mapping_ + page_; }
  [[nodiscard]] void* end() const { return mapping_ + page_ + bytes_; }

 private:
  std::size_t page_;
  std::size_t bytes_;
  std::byte* mapping_;
};

}  // namespace pto::test
