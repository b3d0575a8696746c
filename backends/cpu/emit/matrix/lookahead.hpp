// Fetches the memory that a product will read next, a little at a time while it multiplies.
#pragma once

#include "backends/cpu/emit/frame.hpp"
#include "backends/cpu/emit/panel.hpp"

namespace pto::jit::cpu {

/// A guess at the scalar `value` on the next trip of the loops that it depends on. Whatever was
/// read from memory is taken to stay the same.
Lanes on_next_trip(Frame& frame, Value value);

/// Asks for share number `share` of `shares` of the whole of `panel`, whatever its window.
void prefetch_share(Code& code, const Panel& panel, Lanes share, std::int64_t shares);

}  // namespace pto::jit::cpu
