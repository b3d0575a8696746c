// One loop along the extent, which computes several consumers a slice at a time.
#pragma once

#include <span>

#include "jit/products/loop_limits.hpp"
#include "jit/products/streaming/rounds.hpp"

namespace pto::jit::streaming {

struct StreamLoop {
  std::map<Value, Term> results;  ///< Of each consumer but the stores, valid everywhere.
  Size width;
  bool skips_trips = false;
  std::vector<Value> products;  ///< Those whose slices it computes.
};

/// `outside` gives null for a value that is not yet computed.
StreamLoop write_loop(std::span<const Consumer> consumers, const Dependents& tiles,
                      const Rounds& rounds, const StreamLimits& limits,
                      const Slicer::Outside& outside);

}  // namespace pto::jit::streaming
