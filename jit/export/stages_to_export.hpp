#pragma once

#include "jit/stages/stages.hpp"

namespace pto::jit {

/// For a traced and specialised program. If it can be one launch, it is its only stage.
Stages stages_to_export(Program program, const Striping& striping);

}  // namespace pto::jit
