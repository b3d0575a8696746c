// What each core of a launch ran, and which memory it touched. Cores compute one after another but
// compete for memory at the same time, so their timing is worked out afterwards, from this.
#pragma once

#include <deque>
#include <unordered_map>
#include <vector>

#include "backends/sim/timing/costs.hpp"
#include "backends/sim/timing/memory_system.hpp"

namespace pto::jit::sim {

/// An instruction with its workload. A launch has few that differ, however many it runs.
struct Step {
  const Instruction* instruction = nullptr;
  double scalar_cycles = 0;  ///< Of the arithmetic on registers since the step before.
  std::size_t footprints = 0;
  Workload work = {};

  bool operator==(const Step&) const = default;
};

class Journal {
 public:
  struct Core {
    std::deque<std::uint32_t> steps;   ///< By their numbers.
    std::deque<Footprint> footprints;  ///< Of each step in turn.
    double last_scalar_cycles = 0;     ///< After the last step.
  };

  Journal(const Stream& stream, const Machine& machine, const std::int64_t* words);

  /// What follows is the next core's.
  void start_core();
  /// The next instruction touches these elements. `offset` and `step` are in bytes.
  void touch(int tensor, std::uint64_t offset, Counts size, Counts step, int element_bytes);
  void add(const Instruction& instruction, std::int64_t depth);

  [[nodiscard]] const std::vector<Core>& cores() const { return cores_; }
  [[nodiscard]] const std::pair<Step, Cost>& step(std::uint32_t number) const {
    return steps_[number];
  }

 private:
  struct StepHash {
    std::size_t operator()(const Step& step) const;
  };

  [[nodiscard]] std::uint64_t start_of(int tensor) const;

  const Stream& stream_;
  const Machine& machine_;
  const std::int64_t* words_;
  std::vector<Core> cores_;
  std::vector<std::pair<Step, Cost>> steps_;
  std::unordered_map<Step, std::uint32_t, StepHash> numbers_;
  Step next_;
};

}  // namespace pto::jit::sim
