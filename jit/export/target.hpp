// What a back end gives the exporter. In its C, `NAME` stands for the exported function's name.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "jit/ir/faults.hpp"
#include "jit/runtime/backend.hpp"

namespace pto::jit {

/// A traced and specialised program, and what the binary calls its entry.
struct ExportedStage {
  const Program& program;
  std::string symbol;
};

struct ExportedCode {
  std::string binary;  ///< With every stage.
  std::string_view extension;
  /// Defines `NAME_run`, which takes the `leading` arguments, the words and the error. It finds
  /// memory for the temporaries, and launches the stages as schedule.hpp says.
  std::string launcher;
  std::vector<FaultTable> faults;  ///< Of each stage, which the launcher finds in `NAME_faults`.
  std::string_view leading_parameters = {};
  std::string_view leading_arguments = {};
};

struct ExportTarget {
  std::string key;  ///< Differs wherever the same program could give another binary.
  Sensitivity sensitivity;
  Striping striping;
  std::function<ExportedCode(std::span<const ExportedStage> stages, const KernelOptions& options)>
      compile;
};

/// Throws an Error that says why if there is none. Defined in backends/.
ExportTarget find_export_target(std::string_view name);

}  // namespace pto::jit
