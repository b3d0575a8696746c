// A cubin, and in C the plan of each of its stages.
#include <algorithm>

#include <fmt/ranges.h>

#include "backends/cuda/compile/nvrtc.hpp"
#include "backends/cuda/cuda.hpp"
#include "backends/cuda/embedded.hpp"
#include "backends/cuda/emit/join_sources.hpp"
#include "backends/cuda/generate.hpp"
#include "backends/cuda/launch/plan.hpp"
#include "jit/export/host_function.hpp"

namespace pto::jit::cuda {
namespace {

std::string in_c(const pto_launch_number& number) {
  return fmt::format("{{{}, {}}}", number.number, number.word);
}

std::string in_c(const pto_launch_tile& tile) {
  return fmt::format("{{{}, {}, {}}}", in_c(tile.rows), in_c(tile.cols), tile.element_bytes);
}

std::string in_c(const pto_launch_map& map);

template <class T>
std::string in_c(const T* elements, int count) {
  std::vector<std::string> texts;
  for (const T& element : std::span{elements, elements + count}) texts.push_back(in_c(element));
  return fmt::format("{{{}}}", fmt::join(texts, ", "));
}

std::string in_c(const pto_launch_map& map) {
  return fmt::format("{{{}, {}, {}, {}, {}, {}, {}}}", map.address_word, map.element_bytes,
                     map.rounds_to_tf32, map.swizzle, map.lines, in_c(map.sizes, detail::kMaxRank),
                     in_c(map.strides, detail::kMaxRank));
}

/// Appends the table to `definitions`, and returns its name. C has no empty arrays, so one with no
/// rows is a null pointer.
template <class T>
std::string define_table(std::string& definitions, std::string_view stage, std::string_view row,
                         const T* rows, int count) {
  if (count == 0) return "NULL";
  const std::string name = fmt::format("{}_{}s", stage, row);
  definitions +=
      fmt::format("static const pto_launch_{} {}[] = {};\n", row, name, in_c(rows, count));
  return name;
}

/// The kernel loops over its grid with however many groups it gets, so this only bears on speed,
/// and is not worth the maths library that floats would need.
std::string define_iterations(const std::string& name, const Program& program) {
  const Value count = parallel_iterations(program);
  if (count != nullptr && HostValue{count}.is_certain())
    return define_host_function(name, HostValue{count});
  return fmt::format(
      "static inline int64_t {}(const int64_t* words) {{\n  (void)words;\n  return {};\n}}\n\n",
      name, count == nullptr ? 1 : -1);
}

class LauncherWriter {
 public:
  void add_stage(const GeneratedKernel& kernel, const std::string& symbol) {
    const LaunchPlan plan{kernel};
    if (plan.mail_bytes > 0) internal_error("an exported launcher starts no teams");
    const int fields[] = {plan.threads,          plan.shared_bytes,  plan.working_threads,
                          plan.blocks,           plan.groups,        plan.mail_bytes,
                          plan.must_be_resident, plan.draws_tickets, plan.stage_bytes,
                          plan.most_stages,      plan.tile_count,    plan.map_count};
    const std::string stage = fmt::format("NAME_stage{}", rows_.size());
    const std::string tiles =
        define_table(definitions_, stage, "tile", plan.tiles, plan.tile_count);
    const std::string maps = define_table(definitions_, stage, "map", plan.maps, plan.map_count);
    const std::string iterations = stage + "_iterations";
    definitions_ += define_iterations(iterations, kernel.program);
    rows_.push_back(fmt::format("      {{\"{}\", {{{}, {}, {}}}, {}}},\n", symbol,
                                fmt::join(fields, ", "), tiles, maps, iterations));
    most_maps_ = std::max(most_maps_, plan.map_count);
  }

  [[nodiscard]] std::string write(const Target& target) const {
    return fmt::format(
        "#include <cuda.h>\n\n"
        "enum {{ NAME_compute_capability = {}, NAME_map_count = {} }};\n\n{}{}"
        "static inline const NAME_stage_code* NAME_code_of_stage(int stage) {{\n"
        "  static const NAME_stage_code stages[] = {{\n{}  }};\n  return &stages[stage];\n}}\n",
        target.compute_capability, most_maps_, kExportedLauncher, definitions_,
        fmt::join(rows_, ""));
  }

 private:
  std::string definitions_;
  std::vector<std::string> rows_;
  int most_maps_ = 0;
};

ExportedCode export_cubin(std::span<const ExportedStage> stages, const Target& target,
                          const KernelOptions& options) {
  std::vector<NamedSource> sources;
  std::vector<FaultTable> faults;
  LauncherWriter launcher;
  for (const ExportedStage& stage : stages) {
    const GeneratedKernel kernel = generate_kernel(stage.program, target, options, {});
    sources.push_back({stage.symbol, kernel.source});
    faults.emplace_back(kernel.program);
    launcher.add_stage(kernel, stage.symbol);
  }
  return {compile_cubin(join_sources(sources), target),
          ".cubin",
          launcher.write(target),
          std::move(faults),
          "const NAME_module* module, CUstream stream,",
          "module, stream, "};
}

}  // namespace

ExportTarget export_target(std::string_view name) {
  Target target = chip_named(name);
  // The GPU that runs the code may be a small part of such a chip.
  target.largest_cluster = std::min(target.largest_cluster, kPortableCluster);
  target.largest_team = 1;
  target.launches_whole_grids = false;
  target.has_mail = false;

  return {fmt::format("{} {}", target.architecture(), target.has_hopper_units()),
          {sensitivity().size_class, Sensitivity::Alignment::Whole},
          striping_for(target.compute_capability),
          [target](std::span<const ExportedStage> stages, const KernelOptions& options) {
            return export_cubin(stages, target, options);
          }};
}

}  // namespace pto::jit::cuda
