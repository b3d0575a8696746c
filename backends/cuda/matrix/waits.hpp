// Where the group waits for its running products, and where it hands their panels back.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "backends/cuda/matrix/pipeline.hpp"

namespace pto::jit::cuda {

/// The variables that running products read or write.
using Busy = std::set<int>;

struct Waits {
  std::set<Value> asynchronous;  ///< The products that are issued by wgmma.
  /// Where all running products are awaited: ahead of a node, behind it, or at a region's end.
  std::map<Value, Busy> before, after;
  std::map<const Region*, Busy> at_end;
  /// Products that are issued behind others, and then wait for those alone.
  std::set<Value> overlapping;
  /// The panels that a node is the last to use. They are retired if it is left running.
  std::map<Value, std::vector<Value>> last_use;
};

/// A product runs on until something needs its registers, even into the next trip of its loop.
Waits plan_waits(const Program& planned, const Layout& layout, const Pipeline& pipeline,
                 const Target& target);

}  // namespace pto::jit::cuda
