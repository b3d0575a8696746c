#pragma once

#include <optional>

#include "jit/ir/program.hpp"

namespace pto::jit::cuda {

/// The scalar code and control flow of a planned program that depend on no tile and on nothing the
/// kernel stores, so that a producer warp can run them ahead of the group. Nothing if that leaves
/// out a LoadPanel, or a check that could stop the group.
std::optional<NodeMap<bool>> find_producer_code(const Program& planned);

}  // namespace pto::jit::cuda
