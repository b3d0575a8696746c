// Stores that bypass the caches. An output too large to stay in them would only be read from memory
// first, and then evict the row that is in use.
#pragma once

#include "backends/cpu/emit/frame.hpp"

namespace pto::jit::cpu {

/// The elements from `first` to the next cache line, or zero if this launch does not stream the
/// row.
Lanes unaligned_head(Frame& frame, Value store, Lanes first, Lanes length);

/// Whether this launch streams a row of `length` elements from `row` on, given that it may.
/// Only whole trips, of `trip` elements, are streamed.
Lanes streams(Frame& frame, Value access, Lanes row, Lanes length, int trip);
/// The same of the row that `prefetch` names, which a later sweep stores.
Lanes will_stream(Frame& frame, Value prefetch, Lanes length, int trip);

/// `address` is a whole number of such vectors into a row that streams.
void stream(Code& code, Lanes vector, Lanes address);

/// Streamed stores are not ordered with others, so a thread must end `region` with this.
void await_streams(Frame& frame, const Region& region);

}  // namespace pto::jit::cpu
