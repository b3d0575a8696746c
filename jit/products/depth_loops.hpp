// A product that sums over a named extent becomes a loop of products of fixed depth. Each trip
// computes its own slices of the factors, so the whole ones never exist.
#pragma once

#include <optional>

#include "jit/ir/program.hpp"

namespace pto::jit {

/// A trip's factors of this many bytes fit every device.
inline constexpr std::int64_t kModestTripBytes = 16 << 10;

/// Whether a program is specialised, and so knows which of its inputs are also outputs.
enum class Aliases : std::uint8_t { Unknown, Merged };

/// For a traced or recorded program. A trip is the deepest whose factors fit `trip_bytes`. Nothing
/// if the program has no such product, or if `trip_bytes` is zero.
std::optional<Program> with_depth_loops(const Program& traced, std::int64_t trip_bytes,
                                        Aliases aliases = Aliases::Merged);

}  // namespace pto::jit
