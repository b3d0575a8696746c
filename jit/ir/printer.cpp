#include "jit/ir/printer.hpp"

#include <filesystem>

#include <fmt/ranges.h>

namespace pto::jit {
namespace {

std::string_view axis_name(Axis axis) { return axis == Axis::Rows ? "rows" : "cols"; }

class Printer {
 public:
  Printer(const Program& program, Sites sites)
      : program_(program), signature_(*program.signature), sites_(sites), names_(program) {}

  std::string run() {
    declarations();
    body(program_.body, 0);
    return text_;
  }

 private:
  [[nodiscard]] std::string type(const Type& type) const {
    return fmt::format("{}{}", name_of(type.dtype),
                       is_scalar(type.shape) ? "" : signature_.to_string(type.shape));
  }

  void declarations() {
    constexpr std::string_view roles[] = {"Scalar", "In", "Out", "InOut"};
    for (int index = 0; const TensorInfo& tensor : program_.tensors) {
      if (program_.is_scratch(index)) {
        text_ +=
            fmt::format("@{}: scratch {}\n", index, type({tensor.dtype, tensor.scratch_shape}));
      } else {
        const Parameter& parameter = signature_.parameters[index];
        text_ +=
            fmt::format("@{}: {} {}{}{}\n", index, roles[static_cast<int>(parameter.role)],
                        name_of(tensor.dtype),
                        parameter.is_tensor() ? signature_.to_string(parameter.extents) : "",
                        tensor.alignment > 0 ? fmt::format(" aligned {}", tensor.alignment) : "");
      }
      ++index;
    }
    for (int word = 0; const Facts& facts : program_.words) {
      const std::string name = signature_.word_name(word++);
      if (facts.high != Facts{}.high)
        text_ += fmt::format("assume {} {} {}\n", name,
                             facts.low == facts.high ? "==" : "<=", facts.high);
      if (facts.zero_bits != 0)
        text_ += fmt::format("assume {} % {} == 0\n", name, 1 << facts.zero_bits);
    }
    for (int index = 0; const Type& variable : program_.variables)
      text_ += fmt::format("${}: {}\n", index++, type(variable));
  }

  std::string define(const std::vector<Value>& values) {
    std::vector<std::string> parts;
    for (const Value value : values) {
      names_[value] = fmt::format("%{}", next_name_++);
      parts.push_back(fmt::format("{}: {}", names_[value], type(value->type)));
    }
    return fmt::format("{}", fmt::join(parts, ", "));
  }

  [[nodiscard]] std::string list(const std::vector<Value>& values) const {
    std::string text;
    for (const Value value : values) text += (text.empty() ? " " : ", ") + names_[value];
    return text;
  }

  [[nodiscard]] std::string attributes(Value node, bool in_sweep) const {
    const Attributes& all = node->attributes;
    std::string text;
    const auto is_one_of = [&](std::initializer_list<Op> ops) {
      return std::ranges::count(ops, node->op) > 0;
    };
    if (is_one_of(
            {Op::Reduce, Op::ArgExtreme, Op::Atomic, Op::AtomicTile, Op::GridReduce, Op::Contend}))
      text += fmt::format(".{}", info(all.combiner).name);
    if (is_one_of({Op::Reduce, Op::ArgExtreme, Op::Scan, Op::Iota, Op::Panel, Op::LoadPanel,
                   Op::ValidExtent}))
      text += fmt::format(".{}", axis_name(all.axis));
    if (is_one_of({Op::Formal, Op::Scan, Op::Sort})) text += fmt::format(".{}", all.index);
    const std::pair<bool, std::string_view> flags[] = {{all.reversed, ".reversed"},
                                                       {all.adds, ".add"},
                                                       {all.clips, ".clip"},
                                                       {all.fetches, ".fetch"},
                                                       {all.may_flush, ".flush"},
                                                       {all.decays, ".decay"},
                                                       {all.overwrites, ".overwrite"},
                                                       {all.transposes_right, ".transposed"},
                                                       {all.is_fallback, ".fallback"},
                                                       {all.may_overrun.rows, ".overrun_rows"},
                                                       {all.may_overrun.cols, ".overrun_cols"}};
    for (const auto& [is_set, name] : flags)
      if (is_set) text += name;
    if (node->op == Op::SortRows) text += fmt::format(" @{} to @{}", all.index, all.target);
    if (is_placement(node->op) || node->op == Op::Scratch)
      text += fmt::format(".{}", name_of(all.memory));
    if (node->op == Op::Sweep) text += " " + signature_.to_string(node->shape());
    if (reads_tensor(node->op) || writes_tensor(node->op) || node->op == Op::Prefetch)
      text += fmt::format(" @{}", all.index);
    if (all.tensor_axes != PerAxis<int>{-1, -1})
      text += fmt::format(" axes({}, {})", all.tensor_axes.rows, all.tensor_axes.cols);
    for (int axis = 0; axis < detail::kMaxRank; ++axis) {
      if (all.is_indexed(axis)) text += fmt::format(" indexed({})", axis);
      if (all.steps[axis] != 1) text += fmt::format(" step({}, {})", axis, all.steps[axis]);
    }
    if (node->op == Op::Get || writes_variable(node->op) || (in_sweep && is_reduction(node->op)))
      text += fmt::format(" ${}", all.index);
    if (!all.text.empty()) text += fmt::format(" {:?}", all.text);
    return text;
  }

  void body(const Region& region, int depth, bool in_sweep = false) {
    const std::string indent(2 * static_cast<std::size_t>(depth), ' ');
    for (const Value node : region.nodes) {
      // Constants and arguments are shown where they are used.
      if (node->op == Op::Constant)
        names_[node] = constant(node);
      else if (node->op == Op::Argument)
        names_[node] = signature_.word_name(node->index());
      else
        statement(node, indent, in_sweep);
    }
    if (!region.yields.empty()) text_ += fmt::format("{}yield{}\n", indent, list(region.yields));
  }

  static std::string constant(Value node) {
    const std::string number = to_string(node->dtype(), node->attributes.constant);
    return node->dtype() == DType::INT64 ? number
                                         : fmt::format("{}({})", name_of(node->dtype()), number);
  }

  void statement(Value node, const std::string& indent, bool in_sweep) {
    const std::string defined = has_result(node) ? define({node}) : define(node->results);
    text_ += fmt::format("{}{}{}{}{}{}", indent, defined, defined.empty() ? "" : " = ",
                         info(node->op).name, attributes(node, in_sweep), list(node->operands));
    if (sites_ == Sites::Shown && node->regions.empty() && node->site.file != nullptr)
      text_ += fmt::format("  # {}:{}", std::filesystem::path{node->site.file}.filename().string(),
                           node->site.line);
    for (const Region& region : node->regions) {
      if (&region != node->regions.data()) text_ += " else";
      if (!region.parameters.empty()) text_ += fmt::format(" ({})", define(region.parameters));
      text_ += " {\n";
      body(region, node->depth + 1, node->op == Op::Sweep);
      text_ += indent + "}";
    }
    text_ += '\n';
  }

  const Program& program_;
  const Signature& signature_;
  Sites sites_;
  NodeMap<std::string> names_;
  int next_name_ = 0;
  std::string text_;
};

}  // namespace

std::string to_string(const Program& program, Sites sites) { return Printer{program, sites}.run(); }

}  // namespace pto::jit
