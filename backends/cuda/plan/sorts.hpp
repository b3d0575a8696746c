// How a Sort reaches device/sort.cuh.
#pragma once

#include "jit/ir/program.hpp"

namespace pto::jit::cuda {

enum class SortMethod { InBuffer, Select, ByDigits };

struct SortPlan {
  SortMethod method;
  std::int64_t run = 0;  ///< The entries of one row in the buffer.
  std::int64_t rows = 1;
};

/// The scratch tensors of a SortRows, from its `target` on. Only ByDigits has the last.
enum SortTensor { kSortBuffer, kSortedValues, kSortedColumns, kSortSpare };

SortPlan plan_sort(const Declarations& program, const Shape& tile, Size kept);

/// Whether a Sort is faster so than by comparing whole tiles.
bool suits_sorter(const Program& program, Value sort);

/// Turns each Sort of a lowered program into a SortRows, and loads of its results.
Program lower_sorts(const Program& lowered);

}  // namespace pto::jit::cuda
