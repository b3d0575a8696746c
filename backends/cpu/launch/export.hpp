#pragma once

#include "backends/cpu/machine.hpp"
#include "jit/export/target.hpp"

namespace pto::jit::cpu {

ExportedCode export_object(std::span<const ExportedStage> stages, const Machine& machine);

}  // namespace pto::jit::cpu
