#pragma once

#include "examples/ce_hvp/options.hpp"

namespace example {

/// Runs, checks and times the fused and unfused versions, or else the derived one. Throws on bad
/// input or a wrong result.
void run_comparison(const pto::Device& device, const Options& options);

}  // namespace example
