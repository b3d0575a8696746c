#pragma once

#include <string>

#include "jit/export/target.hpp"
#include "jit/runtime/launch/binding.hpp"

namespace pto::jit {

/// The C header whose function `name` checks that its arguments are in the class that `program` was
/// specialised for, as those of `example` are, and then launches `code`.
std::string write_header(const std::string& name, const Program& program, const Binding& example,
                         const ExportedCode& code);

}  // namespace pto::jit
