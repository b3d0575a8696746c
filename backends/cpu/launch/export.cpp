#include "backends/cpu/launch/export.hpp"

#include "backends/cpu/compile/compiler.hpp"
#include "backends/cpu/embedded.hpp"

namespace pto::jit::cpu {

ExportedCode export_object(const Program& planned, const Machine& machine,
                           const std::string& symbol) {
  const bool is_parallel = parallel_iterations(planned) != nullptr;
  const std::string launcher = fmt::format(
      "#include <fenv.h>\n#include <stdlib.h>\n#ifdef _OPENMP\n#include <omp.h>\n#endif\n\n"
      "#define NAME_entry {}\n"
      "#define NAME_processor \"{}\"\n"
      "#define NAME_suits_processor ({})\n"
      "enum {{ NAME_is_parallel = {:d} }};\n\n{}",
      symbol, machine.cpu, machine.test_in_c(), is_parallel, kExportedLauncher);
  return {compile_object(planned, machine, symbol), ".o", launcher, FaultTable{planned}};
}

}  // namespace pto::jit::cpu
