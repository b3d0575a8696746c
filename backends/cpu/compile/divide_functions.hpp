// LLVM takes more than linear time over one function, so a huge one is divided into *stretches*:
// functions of a bounded size, which it calls in turn.
#pragma once

#include <llvm/IR/Module.h>

namespace pto::jit::cpu {

/// Leaves functions of ordinary size as they are. Blocks must lie in the order that `Code` gives
/// them, and a function that returns early must return something other than zero.
void divide_functions(llvm::Module& module);

}  // namespace pto::jit::cpu
