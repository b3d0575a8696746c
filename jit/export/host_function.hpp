#pragma once

#include <string>
#include <string_view>

#include "jit/ir/host_value.hpp"

namespace pto::jit {

/// The C function `name`, which gives for a launch's words what `value.evaluate` does. The value
/// must be known, and unless it is certain the function needs host_floats.h before it.
std::string define_host_function(std::string_view name, const HostValue& value);

}  // namespace pto::jit
