#pragma once

namespace pto::jit {

/// While one lives, other threads' calls of fork wait. Otherwise the child could inherit a lock of
/// pto's or of LLVM's without the thread that would release it. Take it before any such lock.
class ForkGuard {
 public:
  ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
  ~ForkGuard();
};

}  // namespace pto::jit
