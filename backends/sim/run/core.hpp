#pragma once

#include <cstdint>

#include "backends/sim/run/essentials.hpp"
#include "backends/sim/timing/journal.hpp"

namespace pto::jit::sim {

struct RunOptions {
  Journal* journal = nullptr;        ///< Is told of every instruction.
  const Essentials* only = nullptr;  ///< If set, nothing else is computed.
};

/// Runs a stream on each core that has work, one after another. Throws an Error for a failed check
/// or a broken rule of the machine.
void execute(const Stream& stream, const Machine& machine, const std::int64_t* words,
             const RunOptions& options = {});

}  // namespace pto::jit::sim
