// Runs the derivatives of a sketch on `ref` and on another device, which may round in its own way.
#pragma once

#include "tests/fuzz/kernels/trial.hpp"

namespace pto::fuzz {

Outcome compare_derivatives(const Sketch& sketch, std::uint64_t seed, const Device& device);

}  // namespace pto::fuzz
