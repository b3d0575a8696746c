// The base of passes that prefetch: it works a loop's scalars out for a later trip.
#pragma once

#include <map>

#include "jit/ir/rewriter.hpp"

namespace pto::jit {

class LookAhead : public Rewriter {
 public:
  explicit LookAhead(const Program& planned) : Rewriter(planned, Folding::Off) {}

 protected:
  /// Adds `value` as it will be when `counter` has gone `trips` further. Null if that depends on
  /// memory or on a variable, or takes very many operations.
  Value ahead(Value value, Value counter, int trips);

  /// Copies `sweep` with `prefetches` at its start.
  Value with_prefetches(Value sweep, const std::vector<Node>& prefetches);

 private:
  Value recomputed(Value value, int depth, std::map<Value, Value>& clones);
};

}  // namespace pto::jit
