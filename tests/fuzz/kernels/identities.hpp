// Judges the derivatives of a sketch in FP64 on `ref`, by what must hold of any derivative.
#pragma once

#include "tests/fuzz/kernels/trial.hpp"

namespace pto::fuzz {

/// Tangents against differences, gradients against tangents, and both again at the second order,
/// where the Hessian must also be symmetric.
Outcome check_identities(const Sketch& sketch, std::uint64_t seed);

}  // namespace pto::fuzz
