#pragma once

#include <string>

namespace pto::jit::sim {

/// A broken rule of the machine, before the core adds the kernel and the user's line.
struct Violation {
  std::string text;
};

}  // namespace pto::jit::sim
