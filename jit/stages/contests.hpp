// The stages that give an extreme over the grid its tangent. Once the extreme is known, the kernel
// runs again, and the iterations that have it add up their tangents and count themselves.
#pragma once

#include "jit/stages/staging.hpp"

namespace pto::jit {

inline bool has_contests(const Program& traced) {
  return !find_all(traced.body, Op::Contend).empty();
}

/// Between the stages that it adds, `add_own` is given the kernel without its Contend nodes.
void add_contests(Staging& staging, const Program& traced,
                  const std::function<void(const Program&)>& add_own);

}  // namespace pto::jit
