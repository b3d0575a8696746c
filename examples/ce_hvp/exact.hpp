// The HVP of one row's loss, on the host in FP64 without pto.
#pragma once

#include <cstdint>
#include <vector>

#include "examples/ce_hvp/dual.hpp"
#include "examples/ce_hvp/loss.hpp"

namespace example::exact {

struct Row {
  std::vector<double> logits;
  std::vector<double> tangent;
  std::vector<double> teacher;  ///< Empty if the loss has none.
  std::int64_t label = 0;
};

/// `p * (u - sum(p * u))`.
std::vector<Sum> ce_hvp(const Row& row);

/// The slope of the loss's gradient along the tangent.
std::vector<Sum> hvp(Loss loss, const Row& row);

}  // namespace example::exact
