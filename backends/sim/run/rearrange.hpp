// The instructions that move elements within a core's buffers.
#pragma once

#include "backends/sim/run/view.hpp"

namespace pto::jit::sim {

// `in` is laid out as the opcode says. Each throws a Violation for a place outside its tile.
void gather(const View& result, Views in);
void scatter(const View& target, Views in);

/// A pair is an FP32 value and its column, in the bytes of an INT64. `source` has either. NaN comes
/// first, then the largest, and of equal values the one from the lowest column.
void sort_runs(const View& pairs, const View& source, std::int64_t count, std::int64_t run);
void unzip(const View& values, const View& columns, const View& pairs);

}  // namespace pto::jit::sim
