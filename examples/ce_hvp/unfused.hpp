// The CE HVP as an array library computes it: one kernel per step, and every result in memory.
#pragma once

#include "examples/ce_hvp/operands.hpp"

namespace example {

// What the intermediates take: tensors of [rows, vocab] and of [rows], in the accumulator's type.
inline constexpr int kUnfusedMatrices = 2;
inline constexpr int kUnfusedColumns = 2;

/// The result owns the intermediates, so running it allocates nothing.
template <class T>
Launch make_unfused(const Operands<T>& operands);

}  // namespace example
