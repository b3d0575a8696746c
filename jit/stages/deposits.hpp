// The stages that write the tensors that are sums of Deposits: the gradients of a derived kernel.
#pragma once

#include "jit/stages/staging.hpp"

namespace pto::jit {

bool has_sums(const Program& traced);

/// Adds the stages that come before and after the kernel's own. In between, `add_own` is given the
/// kernel with stores, totals and atomics in place of its Deposits.
void add_deposits(Staging& staging, const Program& traced, const Striping& striping,
                  const std::function<void(const Program&)>& add_own);

}  // namespace pto::jit
