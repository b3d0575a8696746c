#include "backends/cuda/emit/writer.hpp"

#include <algorithm>

#include <fmt/ranges.h>

#include "jit/passes/schedule.hpp"

namespace pto::jit::cuda {
namespace {

bool has_approximation(Op op) {
  return op == Op::Exp || op == Op::ExpDiff || op == Op::Exp2 || op == Op::Log || op == Op::Tanh ||
         op == Op::Sin || op == Op::Cos;
}

std::string span(Value node, Axis axis) {
  const Span bounds = window_of(node)[axis];
  return is_whole(node, axis)
             ? "Whole{}"
             : fmt::format("Span{{{}, {}}}", Writer::name(bounds.begin), Writer::name(bounds.end));
}

}  // namespace

std::string_view type_name(DType dtype) {
  constexpr std::string_view names[] = {"double", "float", "f16", "bf16", "i8",
                                        "u8",     "int",   "i64", "bool"};
  return names[static_cast<int>(dtype)];
}

std::string type_name(const PanelLayout& panel) {
  return fmt::format("Panel<{}, {}, {}, {}, {}>", type_name(panel.dtype), panel.lines, panel.length,
                     panel.swizzle, panel.is_along_depth);
}

// Floats are written as bits, which no parser can round.
std::string literal(DType dtype, Number number) {
  const std::uint64_t bits = encode(dtype, number);
  if (is_half(dtype)) return fmt::format("{}{{{:#x}}}", type_name(dtype), bits);
  if (is_float(dtype)) return fmt::format("f{}({:#x})", 8 * bytes_of(dtype), bits);
  return number.integer() < 0 ? fmt::format("{}({:#x})", type_name(dtype), bits)
                              : fmt::format("{}({})", type_name(dtype), bits);
}

void Writer::append(std::string_view text) {
  if (text.starts_with('}')) --depth_;
  text_.append(text.starts_with('#') || text.empty() ? 0 : 2 * depth_, ' ').append(text) += '\n';
  if (text.ends_with('{')) ++depth_;
}

std::string Writer::name(Value value) {
  return value->op == Op::Constant ? literal(value->dtype(), value->attributes.constant)
                                   : fmt::format("v{}", value->id);
}

std::string Writer::extent(Size size) {
  return size.is_named() ? fmt::format("i64(launch.words[{}])", size.dim)
                         : std::to_string(size.number);
}

std::string Writer::elementwise(Value node) const {
  std::vector<std::string> operands;
  if (node->op == Op::Cast || node->op == Op::Bitcast)
    operands.push_back(fmt::format("Tag<{}>{{}}", type_name(node->dtype())));
  for (const Value operand : node->operands) operands.push_back(name(operand));

  std::string_view variant;
  const bool divides = (node->op == Op::Div || node->op == Op::Rem) && !is_float(node->dtype());
  if (divides && node->operands[0]->facts.low >= 0 && node->operands[1]->facts.low > 0)
    variant = "_unsigned";
  if (node->dtype() == DType::FP32 && has_approximation(node->op) &&
      (options_.approximate_functions || node->attributes.may_flush))
    variant = "_approximate";
  return fmt::format("op_{}{}({})", info(node->op).name, variant, fmt::join(operands, ", "));
}

std::string Writer::in_window(Value node, std::string_view row, std::string_view col) {
  return fmt::format("{}.covers({}) && {}.covers({})", span(node, Axis::Rows), row,
                     span(node, Axis::Cols), col);
}

bool Writer::is_misaligned_weight(Value access) const {
  return access->op == Op::Load && is_repeated(access) &&
         layout.line(access->shape(), Axis::Cols).peeled;
}

std::string_view Writer::alignment(Value access) const {
  const Line cols = layout.line(access->shape(), Axis::Cols);
  if (!is_constant(stride_of(access, Axis::Cols), 1)) return "Strided";
  if (is_misaligned_weight(access)) return "Strided";
  if (cols.peeled) return "Likely";
  const int lanes = std::min(cols.width, kVectorBytes / bytes_of(access->dtype()));
  return has_aligned_packs(program, access, Axis::Cols, lanes) ? "Certain" : "Unknown";
}

std::string Writer::access(Value node, bool once) const {
  const auto span_type = [&](Axis axis) { return is_whole(node, axis) ? "Whole" : "Span"; };
  if (is_indexed(node))
    return fmt::format("IndexedAccess<{}, {}, {}>{{tensor{}, {}, {}, {}, {}}}",
                       type_name(node->dtype()), span_type(Axis::Rows), span_type(Axis::Cols),
                       node->index(), name(stride_of(node, Axis::Rows)),
                       name(stride_of(node, Axis::Cols)), span(node, Axis::Rows),
                       span(node, Axis::Cols));
  return fmt::format("Access<{}, Alignment::{}, {}, {}, {}>{{tensor{} + {}, {}, {}, {}, {}}}",
                     type_name(node->dtype()), alignment(node), once, span_type(Axis::Rows),
                     span_type(Axis::Cols), node->index(), name(offset_of(node)),
                     name(stride_of(node, Axis::Rows)), name(stride_of(node, Axis::Cols)),
                     span(node, Axis::Rows), span(node, Axis::Cols));
}

std::string Writer::held(const Type& type, const Placement& placement) const {
  const Line cols = layout.line(type.shape, Axis::Cols);
  return fmt::format("Held<{}, {}, {}, {}{}>", type_name(type.dtype),
                     layout.line(type.shape, Axis::Rows).slots, cols.slots, cols.width,
                     placement.shared_slots > 0
                         ? fmt::format(", {}, {}", placement.shared_slots, placement.shared_offset)
                         : "");
}

}  // namespace pto::jit::cuda
