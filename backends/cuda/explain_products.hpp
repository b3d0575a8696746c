#pragma once

#include "backends/cuda/kernel.hpp"
#include "jit/explain/notes.hpp"

namespace pto::jit::cuda {

/// Says which unit each product got and why, how its factors arrive, and how blocks get their work.
void note_products(Notes& notes, const Program& traced, const GeneratedKernel& kernel,
                   const Target& target, const KernelOptions& options);

}  // namespace pto::jit::cuda
