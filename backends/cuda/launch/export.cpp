// A cubin, and in C the facts about it that launch.cpp takes from the generated kernel.
#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include <fmt/ranges.h>

#include "backends/cuda/compile/nvrtc.hpp"
#include "backends/cuda/cuda.hpp"
#include "backends/cuda/embedded.hpp"
#include "backends/cuda/launch/launcher.hpp"

namespace pto::jit::cuda {
namespace {

std::string in_c(Size size) {
  return size.is_named() ? fmt::format("words[{}]", size.dim) : std::to_string(size.number);
}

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

std::string size_workspace(const Layout& layout) {
  std::string sum = "0";
  for (const Type& type : layout.workspace)
    sum += fmt::format(" + ((int64_t){0} * {1} * {2} + {3} - 1) / {3} * {3}", in_c(type.shape.rows),
                       in_c(type.shape.cols), bytes_of(type.dtype), kVectorBytes);
  return "  return " + sum + ";\n";
}

std::string describe_maps(const std::vector<TensorMap>& maps) {
  std::string statements;
  for (int number = 0; const TensorMap& map : maps) {
    const auto field = [&](int position, const auto& value) {
      statements += fmt::format("  fields[{}][{}] = {};\n", number, position, value);
    };
    field(0, fmt::format("words[{}]", map.tensor.word));
    field(1, bytes_of(map.panel.dtype));
    field(2, map.panel.swizzle);
    field(3, map.panel.lines);
    for (int k = 0; k < detail::kMaxRank; ++k) {
      const bool is_used = k < std::ssize(map.axes);
      field(4 + (2 * k), is_used ? in_c(map.tensor.extents[map.axes[k]]) : "1");
      field(5 + (2 * k),
            is_used ? fmt::format("words[{}]", map.tensor.stride_word(map.axes[k])) : "0");
    }
    ++number;
  }
  return statements;
}

std::string write_launcher(const GeneratedKernel& kernel, const Target& target,
                           const std::string& symbol) {
  const Layout& layout = kernel.layout;
  const Pipeline& pipeline = kernel.pipeline;
  if (layout.link == Link::Team) internal_error("an exported launcher has no mailboxes");
  return fmt::format(
      "#define NAME_entry \"{}\"\n"
      "enum {{\n"
      "  NAME_compute_capability = {},\n  NAME_threads = {},\n  NAME_shared_bytes = {},\n"
      "  NAME_blocks = {},\n  NAME_groups = {},\n  NAME_is_persistent = {:d},\n  NAME_map_count = "
      "{},\n"
      "  NAME_blocks_to_fill = {},\n  NAME_workspace_budget = {}\n}};\n\n"
      "/* Of the grid; -1 if only the kernel can tell. */\n"
      "static inline int64_t NAME_iterations(const int64_t* words) {{\n  (void)words;\n{}}}\n\n"
      "static inline int64_t NAME_workspace_per_group(const int64_t* words) {{\n  "
      "(void)words;\n{}}}\n\n"
      "/* For each tensor map: its address, element size, swizzle and lines, then five sizes with "
      "their strides. */\n"
      "static inline void NAME_describe_maps(const int64_t* words, int64_t fields[][14]) {{\n"
      "  (void)words;\n  (void)fields;\n{}}}\n\n{}",
      symbol, target.compute_capability, layout.block_threads() + (kWarp * pipeline.producer_warps),
      pipeline.shared_bytes, layout.blocks, layout.groups, pipeline.is_persistent,
      pipeline.maps.size(), ceil_div(kResidentThreads, layout.block_threads()), kWorkspaceBudget,
      count_iterations(kernel.program), size_workspace(layout), describe_maps(pipeline.maps),
      kExportedLauncher);
}

}  // namespace

ExportTarget export_target(std::string_view name) {
  if (name == "sm_90a") name.remove_suffix(1);
  int capability = 0;
  const auto [end, error] = std::from_chars(name.begin() + 3, name.end(), capability);
  if (error != std::errc{} || end != name.end() || capability < kOldestComputeCapability)
    throw Error{"a GPU is named sm_80, sm_90 and so on, and pto needs sm_80 or later"};
  Target target = Target::of_chip(capability);
  require_known_to_nvrtc(target);
  // The GPU that runs the code may be a small part of such a chip.
  target.largest_cluster = std::min(target.largest_cluster, kPortableCluster);
  target.largest_team = 1;

  return {
      fmt::format("{} {}", target.architecture(), target.has_hopper_units()), sensitivity(),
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
