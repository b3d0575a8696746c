#include "backends/cpu/launch/export.hpp"

#include <deque>

#include "backends/cpu/compile/compiler.hpp"
#include "backends/cpu/embedded.hpp"
#include "backends/cpu/plan/plan.hpp"

namespace pto::jit::cpu {
namespace {

std::string write_launcher(std::span<const NamedProgram> stages, const Machine& machine) {
  std::string entries;
  std::string rows;
  for (const NamedProgram& stage : stages) {
    entries += fmt::format("pto_launch_entry {};\n", stage.symbol);
    rows += fmt::format("      {{{}, {}}},\n", stage.symbol,
                        parallel_iterations(stage.planned) != nullptr);
  }
  return fmt::format(
      "#include <fenv.h>\n#include <stdlib.h>\n#ifdef _OPENMP\n#include <omp.h>\n#endif\n\n"
      "#define NAME_processor \"{}\"\n"
      "#define NAME_suits_processor ({})\n\n{}"
      "#ifdef __cplusplus\nextern \"C\" {{\n#endif\n{}#ifdef __cplusplus\n}}\n#endif\n\n"
      "static inline const NAME_stage_code* NAME_code_of_stage(int stage) {{\n"
      "  static const NAME_stage_code stages[] = {{\n{}  }};\n  return &stages[stage];\n}}\n",
      machine.cpu, machine.test_in_c(), kExportedLauncher, entries, rows);
}

}  // namespace

ExportedCode export_object(std::span<const ExportedStage> stages, const Machine& machine) {
  std::deque<Program> planned;
  std::vector<NamedProgram> named;
  std::vector<FaultTable> faults;
  for (const ExportedStage& stage : stages) {
    planned.push_back(plan_for(machine, stage.program, {}));
    named.push_back({planned.back(), stage.symbol});
    faults.emplace_back(planned.back());
  }
  return {compile_object(named, machine), ".o", write_launcher(named, machine), std::move(faults)};
}

}  // namespace pto::jit::cpu
