// From a recorded program, which may ask for derivatives, to a traced one that computes them.
#pragma once

#include <span>

#include "jit/ir/program.hpp"

namespace pto::jit {

/// Whether the program has anything for the functions below to remove.
bool mentions_derivatives(const Program& recorded);

/// Answers every Jvp and Vjp. `words` are what is known of a launch: a branch on whether a tensor
/// is present is taken first, so that it hides nothing.
Program expand_derivatives(const Program& recorded, std::span<const Facts> words);

// Each takes an expanded program, and gives that of its derived kernel, which has this signature.
Program jvp_of_kernel(const Program& expanded, std::shared_ptr<const Signature> signature,
                      std::span<const Facts> words);
Program vjp_of_kernel(const Program& expanded, std::shared_ptr<const Signature> signature,
                      std::span<const Facts> words);

/// Once no more derivatives will be taken: drops the rules and marks that only they need.
Program finish_derivatives(const Program& expanded);

}  // namespace pto::jit
