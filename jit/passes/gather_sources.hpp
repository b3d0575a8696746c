// Where a Gather finds its tile. The usual place is scratch memory, written just before.
#pragma once

#include "jit/ir/addressing.hpp"

namespace pto::jit {

/// The tiles of a traced program that a loop gathers from and does not change. Each is stored once,
/// where it is made, and not on every trip.
NodeMap<bool> find_tiles_gathered_in_loops(const Program& traced);

/// Whether a lowered tile is a whole row or column of a tensor that nothing writes. It then needs
/// no copy.
bool is_line_in_tensor(const Declarations& program, Value tile);

/// Turns an address within such a line into one within its tensor.
Address through_line(Builder& out, Address address, Value line);

}  // namespace pto::jit
