#include "backends/cuda/launch/faults.hpp"

#include <algorithm>
#include <atomic>

#include "backends/cuda/launch/driver.hpp"
#include "jit/ir/faults.hpp"

namespace pto::jit::cuda {

static_assert(std::extent_v<decltype(pto_launch_fault::values)> == kMaxFaultValues);

FaultMailbox::FaultMailbox() {
  void* memory = nullptr;
  require(driver().cuMemHostAlloc(&memory, sizeof *record_, CU_MEMHOSTALLOC_DEVICEMAP),
          "allocate host memory");
  record_ = new (memory) pto_launch_fault{};
}

bool FaultMailbox::is_pending() {
  const std::scoped_lock lock{mutex_};
  return std::atomic_ref{record_->state}.load() != pto_launch_no_fault;
}

void FaultMailbox::raise() {
  const std::scoped_lock lock{mutex_};
  const std::atomic_ref state{record_->state};
  if (state.load() != pto_launch_has_fault) return;
  Fault fault{record_->check};
  std::ranges::copy(record_->values, fault.values);
  const pto_launch_origin origin = record_->origin;
  state.store(pto_launch_no_fault);
  throw Error{with_launch_site(static_cast<const FaultTable*>(origin.kernel)->describe(fault),
                               origin.file, origin.line)};
}

}  // namespace pto::jit::cuda
