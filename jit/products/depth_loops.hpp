// A product that sums over a named extent becomes a loop of products of fixed depth. Each trip
// computes its own slices of the factors, so the whole ones never exist.
#pragma once

#include <optional>

#include "jit/ir/program.hpp"
#include "jit/products/loop_limits.hpp"

namespace pto::jit {

/// Whether a program is specialised, and so knows which of its inputs are also outputs.
enum class Aliases : std::uint8_t { Unknown, Merged };

/// For a traced or recorded program. Nothing if it has no such product, or if the device takes them
/// whole.
std::optional<Program> with_depth_loops(const Program& traced, const DepthLimits& limits,
                                        Aliases aliases = Aliases::Merged);

}  // namespace pto::jit
