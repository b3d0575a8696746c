// The passes that a kernel goes through before it is emitted.
#pragma once

#include <cstdint>

#include "backends/cpu/machine.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit::cpu {

/// The largest size whose code is the same as that of `size`.
std::int64_t size_class(std::int64_t size);
/// For the JIT alone, since an export's class is its contract.
std::int64_t fine_size_class(std::int64_t size);

Program plan_for(const Machine& machine, const Program& program, const Observer& observer);

}  // namespace pto::jit::cpu
