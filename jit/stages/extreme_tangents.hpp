// The stages that give an extreme over the grid its tangent. The iterations that have the extreme
// add up their tangents and count themselves. Any other program, even the kernel itself, may round
// their candidates differently. So one program runs twice: to find the extreme, and to compare.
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
