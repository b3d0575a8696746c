// The derivative of a Scan, and its transpose. `scan` is the operation in the new program.
#pragma once

#include <map>

#include "jit/derivatives/linear.hpp"

namespace pto::jit {

/// The derivatives of a scan's tiles, and of the scalars that its combiner captures.
struct ScanDerivatives {
  std::vector<Derivative> tiles;
  std::map<Value, Derivative> captured;
};

/// The float scalars that the combiner takes from outside, oldest first.
std::vector<Value> captured_by(Value scan);

/// A scan of the tiles together with their tangents. It gives the result again, and its tangent.
std::pair<Term, Derivative> scan_tangent(Value scan, const ScanDerivatives& tangents);

/// A linear recurrence the other way. Of the captured scalars, it gives those that are `wanted`.
ScanDerivatives scan_cotangents(Value scan, const Linear& cotangent,
                                const std::vector<Value>& wanted);

}  // namespace pto::jit
