// LLVM behind a narrow interface: from planned programs to an object file, and from that to code.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "backends/cpu/entry.hpp"
#include "backends/cpu/machine.hpp"

namespace pto::jit::cpu {

std::string optimised_llvm_ir(const Program& program, const Machine& machine);

struct NamedProgram {
  const Program& planned;
  std::string symbol;  ///< What its entry is to be called.
};

std::string compile_object(std::span<const NamedProgram> programs, const Machine& machine);

struct LoadedCode {
  Entry entry = nullptr;
  std::shared_ptr<void> memory;  ///< Unloads the code when released.
};

LoadedCode load_object(const std::string& object);

}  // namespace pto::jit::cpu
