// How loops, branches and each core's share of a grid are laid out as instructions.
#pragma once

#include <functional>

#include "backends/sim/lower/assembler.hpp"

namespace pto::jit::sim {

void add_branch(Assembler& out, const Operand& condition, Block then, Block otherwise = {});

struct Trips {
  Operand start, stop;
  Operand step;  ///< An immediate.
  bool are_paired = false;
};

/// Whether a loop is innermost and moves tiles, so that two of its trips could overlap.
bool is_worth_pairing(Value loop);

/// A paired loop runs while two trips remain, and an odd last trip follows it.
void add_loop(Assembler& out, const Trips& trips,
              const std::function<void(const Operand& index)>& add_trip);

/// Each core takes a run of consecutive iterations.
struct GridShare {
  Operand start, stop;
  Operand busy_cores;
};
GridShare share_of_core(Assembler& out, const Operand& iterations);

}  // namespace pto::jit::sim
