// What the tuner and the exporter do with a kernel besides launching it.
#pragma once

#include <span>

#include <pto/host/launch.hpp>

#include "jit/runtime/backend.hpp"
#include "jit/runtime/launch/binding.hpp"

namespace pto::jit {

const Program& traced_program(KernelState& kernel);

/// As a launch does it.
Binding bind(KernelState& kernel, const Queue& queue, std::span<const detail::Argument> arguments);

/// The program for the class that `binding` is in, on a target with this sensitivity.
Program specialised_program(KernelState& kernel, const Binding& binding,
                            const Sensitivity& sensitivity);

/// Compiles what this launch would run, and runs nothing.
void prepare(KernelState& kernel, const Queue& queue, std::span<const detail::Argument> arguments);

}  // namespace pto::jit
