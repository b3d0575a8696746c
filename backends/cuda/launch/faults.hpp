// How a failed check on a GPU becomes an error on the host.
#pragma once

#include <mutex>

#include "backends/cuda/launch/plan.hpp"

namespace pto::jit::cuda {

/// One per GPU. The `kernel` of a launch's origin is its FaultTable.
class FaultMailbox {
 public:
  /// Needs a current context.
  FaultMailbox();

  [[nodiscard]] pto_launch_fault* record() const { return record_; }
  [[nodiscard]] bool is_pending();
  /// Throws the first fault since the last call, if any. Its kernel's table must still exist.
  void raise();

 private:
  pto_launch_fault* record_ = nullptr;
  std::mutex mutex_;
};

}  // namespace pto::jit::cuda
