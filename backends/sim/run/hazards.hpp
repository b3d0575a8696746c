// Finds accesses that two pipes make with no flag between them. Each pipe keeps a vector clock,
// which only flags carry to another, so a race is found whether or not the timing would expose it.
#pragma once

#include <map>
#include <vector>

#include "backends/sim/stream.hpp"

namespace pto::jit::sim {

/// Its functions throw a Violation.
class HazardCheck {
 public:
  void access(const Instruction& instruction);
  void set(const Flag& flag);
  void wait(const Flag& flag);
  /// A flag left raised would release a wait of the next kernel.
  void finish() const;

 private:
  /// How many instructions of each pipe are known to have finished.
  using Knowledge = PerPipe<std::int64_t>;

  struct Touch {
    Access access;
    std::int64_t number;  ///< Among the instructions of its pipe.
    const Instruction* instruction;
  };

  struct Raised {
    Flag flag;
    Knowledge knowledge;
  };

  PerPipe<Knowledge> known_ = {};
  std::map<std::pair<int, int>, Raised> raised_;  ///< By channel and id.
  std::map<int, std::vector<Touch>> touches_;     ///< By resource; those that can still race.
  std::vector<Access> accesses_;
};

}  // namespace pto::jit::sim
