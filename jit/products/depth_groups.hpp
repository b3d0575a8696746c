// Which products over a named extent share a loop. A device then loads a common factor once, and a
// GPU loads the factors of one product while it multiplies those of another.
#pragma once

#include <vector>

#include "jit/ir/program.hpp"

namespace pto::jit {

bool has_named_depth(Value node);

/// Products that each only start the sum of the next.
using ProductChain = std::vector<Value>;

/// One node that is not such a product, or else the chains of one loop.
struct DepthStep {
  Value node = nullptr;
  std::vector<ProductChain> chains = {};
};

/// A region's nodes, in an order that lets chains with a common factor share a loop, as long as
/// their sums fit `sum_bytes`.
std::vector<DepthStep> group_by_depth(const Region& region, const NodeMap<int>& uses,
                                      std::int64_t sum_bytes);

}  // namespace pto::jit
