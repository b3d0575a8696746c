// A cubin, and in C its plan.
#include <algorithm>
#include <map>
#include <set>

#include <fmt/ranges.h>

#include "backends/cuda/compile/nvrtc.hpp"
#include "backends/cuda/cuda.hpp"
#include "backends/cuda/embedded.hpp"
#include "backends/cuda/launch/plan.hpp"

namespace pto::jit::cuda {
namespace {

/// Appends the statements that compute `value`. False if it takes more than plain arithmetic.
bool define_in_c(Value value, std::set<Value>& defined, std::string& statements) {
  static const std::map<Op, std::string_view> kForms = {{Op::Add, "(uint64_t){0} + {1}"},
                                                        {Op::Sub, "(uint64_t){0} - {1}"},
                                                        {Op::Mul, "(uint64_t){0} * {1}"},
                                                        {Op::Div, "{1} > 0 ? {0} / {1} : 0"},
                                                        {Op::Max, "{0} > {1} ? {0} : {1}"},
                                                        {Op::Min, "{0} < {1} ? {0} : {1}"},
                                                        {Op::Shr, "{0} >> ({1} & 63)"},
                                                        {Op::Shl, "(uint64_t){0} << ({1} & 63)"},
                                                        {Op::Lt, "{0} < {1}"},
                                                        {Op::Le, "{0} <= {1}"},
                                                        {Op::Gt, "{0} > {1}"},
                                                        {Op::Ge, "{0} >= {1}"},
                                                        {Op::Eq, "{0} == {1}"},
                                                        {Op::Ne, "{0} != {1}"},
                                                        {Op::And, "{0} & {1}"},
                                                        {Op::Or, "{0} | {1}"},
                                                        {Op::Select, "{0} ? {1} : {2}"}};
  if (!defined.insert(value).second) return true;
  if (value->dtype() != DType::INT64 && value->dtype() != DType::Bool) return false;
  std::string operands[3];
  std::string expression;
  if (value->op == Op::Constant) {
    expression =
        fmt::format("{}u", static_cast<std::uint64_t>(value->attributes.constant.integer()));
  } else if (value->op == Op::Argument) {
    expression = fmt::format("words[{}]", value->index());
  } else if (const auto form = kForms.find(value->op); form != kForms.end()) {
    for (int position = 0; const Value operand : value->operands) {
      if (!define_in_c(operand, defined, statements)) return false;
      operands[position++] = fmt::format("v{}", operand->id);
    }
    expression = fmt::format(fmt::runtime(form->second), operands[0], operands[1], operands[2]);
  } else {
    return false;
  }
  statements += fmt::format("  const int64_t v{} = (int64_t)({});\n", value->id, expression);
  return true;
}

/// The kernel loops over its grid with however many groups it gets, so this only bears on speed.
std::string count_iterations(const Program& program) {
  const Value count = parallel_iterations(program);
  if (count == nullptr) return "  return 1;\n";
  std::set<Value> defined;
  std::string statements;
  return define_in_c(count, defined, statements)
             ? fmt::format("{}  return v{};\n", statements, count->id)
             : "  return -1;\n";
}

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
  return fmt::format("{{{}, {}, {}, {}, {}, {}}}", map.address_word, map.element_bytes, map.swizzle,
                     map.lines, in_c(map.sizes, detail::kMaxRank),
                     in_c(map.strides, detail::kMaxRank));
}

/// C has no empty arrays, so a table with no rows is a null pointer.
template <class T>
std::string define_table(std::string_view row, const T* rows, int count) {
  if (count == 0) return fmt::format("  const pto_launch_{0}* const {0}s = NULL;\n", row);
  return fmt::format("  static const pto_launch_{0} {0}s[] = {1};\n", row, in_c(rows, count));
}

std::string write_launcher(const GeneratedKernel& kernel, const Target& target,
                           const std::string& symbol) {
  const LaunchPlan plan{kernel};
  if (plan.mail_bytes > 0) internal_error("an exported launcher starts no teams");
  const int fields[] = {plan.threads,          plan.shared_bytes, plan.working_threads,
                        plan.blocks,           plan.groups,       plan.mail_bytes,
                        plan.must_be_resident, plan.stage_bytes,  plan.most_stages,
                        plan.tile_count,       plan.map_count};
  return fmt::format(
      "#include <cuda.h>\n\n#define NAME_entry \"{}\"\n"
      "enum {{ NAME_compute_capability = {}, NAME_map_count = {} }};\n\n{}"
      "static inline pto_launch_plan NAME_plan(void) {{\n{}{}"
      "  const pto_launch_plan plan = {{{}, tiles, maps}};\n  return plan;\n}}\n\n"
      "static inline int64_t NAME_iterations(const int64_t* words) {{\n  (void)words;\n{}}}\n",
      symbol, target.compute_capability, plan.map_count, kExportedLauncher,
      define_table("tile", plan.tiles, plan.tile_count),
      define_table("map", plan.maps, plan.map_count), fmt::join(fields, ", "),
      count_iterations(kernel.program));
}

}  // namespace

ExportTarget export_target(std::string_view name) {
  Target target = chip_named(name);
  // The GPU that runs the code may be a small part of such a chip.
  target.largest_cluster = std::min(target.largest_cluster, kPortableCluster);
  target.largest_team = 1;
  target.launches_whole_grids = false;

  return {
      fmt::format("{} {}", target.architecture(), target.has_hopper_units()),
      {sensitivity().size_class, Sensitivity::Alignment::Whole},
      [target](const Program& program, const KernelOptions& options, const std::string& symbol) {
        const GeneratedKernel kernel = generate_kernel(program, target, options, {});
        const std::string source =
            fmt::format("#define {} {}\n{}", kEntryName, symbol, kernel.source);
        return ExportedCode{compile_cubin(source, target),
                            ".cubin",
                            write_launcher(kernel, target, symbol),
                            FaultTable{kernel.program},
                            "const NAME_module* module, CUstream stream,",
                            "module, stream, "};
      }};
}

}  // namespace pto::jit::cuda
