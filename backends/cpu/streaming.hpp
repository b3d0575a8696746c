// Stores that bypass the caches. An output too large to stay in them would only be read from memory
// first, and then evict the row that is in use.
#pragma once

#include "backends/cpu/frame.hpp"

namespace pto::jit::cpu {

/// Whether `access`, a Store or a Prefetch, names rows of a tensor that the kernel never reads.
bool may_stream(const Program& program, Value access);

/// Whether this launch streams the row of `length` elements at `row`, given that it may.
/// Only whole trips, of `trip` elements, are streamed.
Lanes streams(Frame& frame, Value access, Lanes row, Lanes length, int trip);

/// `address` is a whole number of such vectors into a row that streams.
void stream(Code& code, Lanes vector, Lanes address);

/// Streamed stores are not ordered with others, so a kernel that has any must end with this.
void await_streams(Code& code, const Program& program);

}  // namespace pto::jit::cpu
