// The stages that give an extreme over the grid its tangent. Once the extreme is known, the kernel
// runs again, and the iterations that have it add up their tangents and count themselves.
#pragma once

#include "jit/stages/staging.hpp"

namespace pto::jit {

inline bool has_extreme_tangents(const Program& traced) {
  return contains(traced.body, Op::Contend);
}

/// Between the stages that it adds, `add_own` is given the kernel without its Contend nodes.
void add_extreme_tangents(Staging& staging, const Program& traced,
                          const std::function<void(const Program&)>& add_own);

}  // namespace pto::jit
