// Work on host memory that a back end has put off. Several devices share that memory, so an access
// through any of them makes the work due.
#pragma once

#include "jit/runtime/memory/overlap.hpp"

namespace pto::jit {

class PutOffWork {
 public:
  virtual ~PutOffWork() = default;

  /// Does what must come before a read or write of `memory`.
  virtual void settle(const ByteRange& memory) = 0;

  /// This thread's, or null.
  static inline thread_local PutOffWork* current = nullptr;
};

/// The host is about to read or write this memory.
inline void settle(const ByteRange& memory) {
  if (PutOffWork::current != nullptr) PutOffWork::current->settle(memory);
}

}  // namespace pto::jit
