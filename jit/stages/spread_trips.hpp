// A grid over groups, with a loop over the tiles of each, leaves a large group to a single worker.
// If the trips of that loop are independent, the grid gets an axis that deals them out.
#pragma once

#include <optional>

#include "jit/stages/staging.hpp"
#include "jit/stages/striping.hpp"

namespace pto::jit {

/// Nothing unless all that the grid writes is in one such loop, which has products, and whose
/// length the host cannot tell.
std::optional<Program> spread_trips(Staging& staging, const Program& traced,
                                    const Striping& striping);

}  // namespace pto::jit
