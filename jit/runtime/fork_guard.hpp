#pragma once

namespace pto::jit {

/// While one lives, other threads' calls of fork wait. Otherwise the child could inherit a lock of
/// pto's or of LLVM's without the thread that would release it. Take it before any such lock.
class ForkGuard {
 public:
  /// Extends a guard to a thread that its owner waits for, and which must not wait for a fork.
  class Shared {
   public:
    explicit Shared(const ForkGuard& guard);
    Shared(const Shared&) = delete;
    Shared& operator=(const Shared&) = delete;
    ~Shared();
  };

  ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
  ~ForkGuard();
};

}  // namespace pto::jit
