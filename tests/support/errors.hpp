#pragma once

#include <functional>
#include <source_location>
#include <string>
#include <vector>

#include "tests/support/numbers.hpp"

namespace pto::test {

using Words = std::vector<std::string>;

Verdict contains(const std::string& text, const Words& words);

/// Whether `action` throws an Error that has all of `words`.
Verdict throws(const std::function<void()>& action, const Words& words);

/// The same, but the Error may wait for the device to be synchronised, as a GPU's faults do.
Verdict faults(const Device& device, const std::function<void()>& action, const Words& words);

/// "file:line", as errors quote it, for the line that is `offset` below the call.
std::string line(int offset = 0, std::source_location here = std::source_location::current());

}  // namespace pto::test
