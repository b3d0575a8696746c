#pragma once

#include <string>

#include "jit/ir/builder.hpp"

namespace pto::jit {

/// Prints the first `valid` rows and columns of `tile` with scalar code, so that a back end needs
/// to print only one number at a time.
void lower_print(Builder& out, const std::string& label, Value tile, const PerAxis<Value>& valid);

}  // namespace pto::jit
