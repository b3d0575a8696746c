// Which stores may bypass the caches. Whether they do is decided at each launch.
#pragma once

#include <set>

#include "jit/ir/program.hpp"

namespace pto::jit::cpu {

class StreamPlan {
 public:
  explicit StreamPlan(const Program& planned);

  /// Whether `access`, a Store or a Prefetch, names rows of a tensor that the kernel never reads.
  [[nodiscard]] bool may_stream(Value access) const;
  /// The store to whose cache lines a sweep aligns its vectors. Null if it has none that may
  /// stream, or if it writes a variable, reduces or shares values among lanes, which fixes where
  /// its vectors start.
  [[nodiscard]] Value find_anchor(Value sweep) const;
  /// Whether some sweep aligns its vectors to `tensor`.
  [[nodiscard]] bool has_anchor(int tensor) const { return anchored_.contains(tensor); }

 private:
  const Program& program_;
  std::set<int> read_;
  std::set<int> anchored_;
};

}  // namespace pto::jit::cpu
