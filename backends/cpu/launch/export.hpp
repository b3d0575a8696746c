#pragma once

#include "backends/cpu/machine.hpp"
#include "jit/export/target.hpp"

namespace pto::jit::cpu {

ExportedCode export_object(const Program& planned, const Machine& machine,
                           const std::string& symbol);

}  // namespace pto::jit::cpu
