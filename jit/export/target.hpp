// What a back end gives the exporter. In its C, `NAME` stands for the exported function's name.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "jit/ir/faults.hpp"
#include "jit/runtime/backend.hpp"

namespace pto::jit {

struct ExportedCode {
  std::string binary;
  std::string_view extension;
  /// Defines `NAME_run`, which takes the `leading` arguments, the words and the error.
  std::string launcher;
  FaultTable faults;
  std::string_view leading_parameters = {};
  std::string_view leading_arguments = {};
};

struct ExportTarget {
  std::string key;  ///< Differs wherever the same program could give another binary.
  Sensitivity sensitivity;
  /// `program` is traced and specialised, and the binary calls its entry `symbol`.
  std::function<ExportedCode(const Program& program, const KernelOptions& options,
                             const std::string& symbol)>
      compile;
};

/// Throws an Error that says why if there is none. Defined in backends/.
ExportTarget find_export_target(std::string_view name);

}  // namespace pto::jit
