// What the tuner and the exporter do with a kernel besides launching it.
#pragma once

#include <span>

#include <pto/host/launch.hpp>

#include "jit/runtime/backend.hpp"

namespace pto::jit {

const Program& traced_program(KernelState& kernel);

/// The program for the class that `arguments` are in, on a target with this sensitivity.
Program specialised_program(KernelState& kernel, const Queue& queue,
                            std::span<const detail::Argument> arguments,
                            const Sensitivity& sensitivity);

/// Compiles what this launch would run, and runs nothing.
void prepare(KernelState& kernel, const Queue& queue, std::span<const detail::Argument> arguments);

}  // namespace pto::jit
