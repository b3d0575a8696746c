#pragma once

#include <memory>

#include "backends/cpu/machine.hpp"
#include "jit/ir/program.hpp"

namespace llvm {
class LLVMContext;
class Module;
}  // namespace llvm

namespace pto::jit::cpu {

/// A module that defines the `Entry` of a planned program.
std::unique_ptr<llvm::Module> emit_module(llvm::LLVMContext& context, const Program& program,
                                          const Machine& machine);

}  // namespace pto::jit::cpu
