#pragma once

#include <optional>

#include "jit/stages/staging.hpp"

namespace pto::jit {

struct SplitPrologue {
  Program prologue;  ///< Has no grid, and stores the summaries in temporaries.
  Program rest;      ///< Loads them.
};

/// Every worker runs the code before a grid. If that reduces, scans or sorts a loaded tile of more
/// than `most_elements` to a line or a scalar, a program of its own finds this summary once
/// instead.
std::optional<SplitPrologue> split_prologue(Staging& staging, const Program& traced,
                                            std::int64_t most_elements);

}  // namespace pto::jit
