#pragma once

#include "jit/runtime/backend.hpp"

namespace pto::jit {

/// Writes the IR after every pass, and the generated source, to files in `folder`. It generates
/// them afresh, so it works whether or not the binary came from a cache.
void dump(const char* folder, Backend& backend, const Program& program,
          const KernelOptions& options);

}  // namespace pto::jit
