// What one instruction costs a core that has the machine to itself.
#pragma once

#include "backends/sim/stream.hpp"

namespace pto::jit::sim {

/// How much an instruction worked on, which only running it shows.
struct Workload {
  std::int64_t bytes = 0;   ///< Of a tensor, that a load or store touched.
  std::int64_t pieces = 0;  ///< How many addresses it was given.
  bool is_strided = false;  ///< The elements of a piece were not next to one another.
  std::int64_t depth = 0;   ///< Of a product.

  bool operator==(const Workload&) const = default;
};

struct Cost {
  double cycles = 0;
  double startup = 0;  ///< More, unless the instruction follows another of its pipe at once.
  std::pair<Space, Space> path = {};
  std::int64_t bytes = 0;  ///< That go along the path.
};

Cost cost_of(const Instruction& instruction, const Workload& work, const Machine& machine);

}  // namespace pto::jit::sim
