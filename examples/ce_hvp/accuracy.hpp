// Checking a result against the formula, evaluated on the host in FP64 without pto.
#pragma once

#include <cstdint>
#include <optional>

#include "examples/ce_hvp/loss.hpp"
#include "examples/ce_hvp/operands.hpp"

namespace example {

struct Accuracy {
  std::int64_t rows_checked = 0;
  double largest_error = 0;
  double relative_error = 0;  ///< The norm of the error over that of the exact result.
  bool is_finite = false;     ///< Whether every element checked is, here and in FP64.
  bool acceptable = false;    ///< Whether rounding explains the error.
  bool underflows = false;    ///< Whether the exact result is too small for the element type.
};

/// Checks `operands.out`: every row of a small problem, and evenly spaced rows of a large one.
template <class T>
Accuracy measure_accuracy(std::optional<Loss> derived_loss, const Operands<T>& operands);

}  // namespace example
