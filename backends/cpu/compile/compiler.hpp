// LLVM behind a narrow interface: from a planned program to an object file, and from that to code.
#pragma once

#include <memory>
#include <string>

#include "backends/cpu/entry.hpp"
#include "backends/cpu/machine.hpp"

namespace pto::jit::cpu {

std::string optimised_llvm_ir(const Program& program, const Machine& machine);
std::string compile_object(const Program& program, const Machine& machine,
                           const std::string& symbol);

struct LoadedCode {
  Entry entry = nullptr;
  std::shared_ptr<void> memory;  ///< Unloads the code when released.
};

LoadedCode load_object(const std::string& object);

}  // namespace pto::jit::cpu
