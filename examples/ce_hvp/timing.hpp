#pragma once

#include <span>
#include <vector>

#include "examples/ce_hvp/operands.hpp"

namespace example {

/// The time that one run of each takes, once compiled. They take turns, so that a change in the
/// machine's speed falls on all alike.
std::vector<double> median_seconds(const pto::Device& device, std::span<const Launch> contenders);

}  // namespace example
