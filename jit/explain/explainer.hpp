#pragma once

#include "jit/runtime/backend.hpp"

namespace pto::jit {

/// What it takes to say how a device would run a kernel. The device need not be present.
struct Explainer {
  std::string name;
  Sensitivity sensitivity;
  Striping striping;
  std::function<Notes(const Program& program, const KernelOptions& options)> explain;
};

Explainer explainer_of(Backend& backend);

/// For a device's name, or a GPU's such as "sm_90". Throws an Error that says why if there is none.
/// Defined in backends/.
Explainer find_explainer(std::string_view name);

}  // namespace pto::jit
