#pragma once

#include <string>

namespace pto::jit {

/// The linker's hash of the binary that holds this compiler; empty if it was linked without one.
const std::string& build_id();

}  // namespace pto::jit
