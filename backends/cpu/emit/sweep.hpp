#pragma once

#include "backends/cpu/emit/frame.hpp"

namespace pto::jit::cpu {

/// Each line of the sweep becomes two loops: several registers at a time with no masks, for as long
/// as every window allows, then one masked register at a time. The code does not grow with the
/// tile. `spread` is the entry's.
void emit_sweep(Frame& frame, Value sweep, Lanes spread);

}  // namespace pto::jit::cpu
