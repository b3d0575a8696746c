#pragma once

#include "jit/ir/program.hpp"

namespace pto::jit::cpu {

/// A kernel that sweeps a row several times leaves memory idle in the sweeps that find the row in
/// the cache. This has them fetch the row's outputs and the next grid iteration's first input.
Program add_prefetches(const Program& planned, std::int64_t longest_row);

}  // namespace pto::jit::cpu
