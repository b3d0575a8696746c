// How a function and its stretches reach each other's values: through two records on its stack,
// whose addresses every stretch is given.
#pragma once

#include <span>

#include <llvm/IR/Instructions.h>

namespace pto::jit::cpu {

/// An empty function that takes the two addresses, and returns an `i64`.
llvm::Function* declare_stretch(llvm::Function& root);

/// `calls` has the one call of each stretch, whose blocks still use one another's values as they
/// did in `root`. Gives the calls their arguments, and leaves each function using only its own.
void share_values(llvm::Function& root, std::span<llvm::CallInst* const> calls);

}  // namespace pto::jit::cpu
