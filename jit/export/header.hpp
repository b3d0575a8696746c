#pragma once

#include <string>

#include "jit/export/target.hpp"
#include "jit/runtime/launch/binding.hpp"
#include "jit/stages/stages.hpp"

namespace pto::jit {

/// The C header whose function `name` checks that its arguments are in the class that `kernel` was
/// specialised for, as those of `example` are, and then launches the `code` of its `stages`.
std::string write_header(const std::string& name, const Declarations& kernel,
                         const Binding& example, const Stages& stages, const ExportedCode& code);

}  // namespace pto::jit
