#include "jit/note.hpp"

namespace pto::jit {

std::string counted(std::int64_t count, std::string_view one, std::string_view many) {
  if (count == 1) return fmt::format("1 {}", one);
  return many.empty() ? fmt::format("{} {}s", count, one) : fmt::format("{} {}", count, many);
}

void note_idle_options(Notes& notes, const KernelOptions& given, const KernelOptions& effective) {
  const auto note = [&](auto option, std::string_view name, std::string_view scope) {
    if (given.*option != KernelOptions{}.*option && effective.*option == KernelOptions{}.*option)
      notes.push_back(
          {{}, fmt::format("The option .{} has no effect: it is for {}.", name, scope)});
  };
  note(&KernelOptions::approximate_functions, "approximate_functions",
       "FP32 exp, exp2, log, tanh, sin and cos on a GPU");
  note(&KernelOptions::double_buffering, "double_buffering", "the simulated core");
  note(&KernelOptions::tf32, "tf32", "FP32 products that fit a GPU's tensor cores");
  note(&KernelOptions::warps, "warps", "products on a GPU's tensor cores");
  note(&KernelOptions::stages, "stages", "products on a GPU's tensor cores");
}

}  // namespace pto::jit
