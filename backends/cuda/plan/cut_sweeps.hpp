#pragma once

#include "jit/ir/program.hpp"

namespace pto::jit::cuda {

/// Cuts each sweep with more loads, stores and reductions than suit one function into several,
/// which pass tiles on in new variables.
Program cut_sweeps(const Program& planned);

}  // namespace pto::jit::cuda
