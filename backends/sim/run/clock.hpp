// The event model of one core. Each pipe works through its instructions in order, and starts one
// when it is free, the scalar pipe has reached it, and the flags that it waits for are raised.
#pragma once

#include <map>
#include <vector>

#include "backends/sim/stream.hpp"

namespace pto::jit::sim {

/// What the cores of one launch did, added up.
struct Activity {
  double cycles = 0;       ///< Of the slowest core.
  double core_cycles = 0;  ///< Of all cores.
  int cores = 0;
  PerPipe<double> busy = {};
  std::map<std::pair<Space, Space>, std::int64_t> bytes;

  bool keeps_events = false;
  std::vector<pto::sim::Event> events;
};

/// How much of its tiles an instruction worked on, which only running it shows.
struct Workload {
  std::int64_t bytes = 0;  ///< Of a tensor, that a load or store touched.
  bool is_gather = false;  ///< They were not next to one another.
  std::int64_t depth = 0;  ///< Of a product.
};

class Clock {
 public:
  Clock(const Machine& machine, int core, Activity& activity)
      : machine_(machine), core_(core), activity_(activity) {}

  void run(const Instruction& instruction, const Workload& work = {});
  void set(const Flag& flag);
  void wait(const Flag& flag);
  void finish();

 private:
  double cycles_of(const Instruction& instruction, const Workload& work, bool is_back_to_back);
  [[nodiscard]] double transfer_cycles(Space from, Space to, std::int64_t bytes) const;
  [[nodiscard]] double vector_cycles(const Instruction& instruction, bool is_back_to_back) const;
  [[nodiscard]] double cube_cycles(const Instruction& instruction, std::int64_t depth) const;
  [[nodiscard]] double ready(Pipe pipe) const { return std::max(free_[pipe], free_[Pipe::S]); }

  const Machine& machine_;
  int core_;
  Activity& activity_;
  PerPipe<double> free_ = {};
  std::map<std::pair<int, int>, double> raised_at_;
  double vector_run_end_ = -1;  ///< When the last vector instruction ends.
};

}  // namespace pto::jit::sim
