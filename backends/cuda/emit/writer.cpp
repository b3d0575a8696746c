#include "backends/cuda/emit/writer.hpp"

#include <algorithm>

#include <fmt/ranges.h>

namespace pto::jit::cuda {
bool has_approximation(Value node) {
  constexpr Op kApproximated[] = {Op::Exp,  Op::ExpDiff, Op::Exp2, Op::Log,
                                  Op::Tanh, Op::Sin,     Op::Cos};
  return node->dtype() == DType::FP32 && std::ranges::count(kApproximated, node->op) > 0;
}

std::string_view type_name(DType dtype) {
  constexpr std::string_view names[] = {"double", "float", "f16",  "bf16", "i8",  "u8",
                                        "int",    "i64",   "bool", "e4m3", "e5m2"};
  return names[static_cast<int>(dtype)];
}

std::string type_name(const PanelLayout& panel) {
  if (panel.is_line())
    return fmt::format("LinePanel<{}, {}, {}>", type_name(panel.dtype), panel.length,
                       panel.along == Axis::Cols);
  return fmt::format("Panel<{}, {}, {}, {}, {}, {}>", type_name(panel.dtype), panel.lines,
                     panel.length, panel.swizzle, panel.is_along_depth, panel.rounds_to_tf32);
}

// Floats are written as bits, which no parser can round.
std::string literal(DType dtype, Number number) {
  const std::uint64_t bits = encode(dtype, number);
  if (is_narrow_float(dtype)) return fmt::format("{}{{{:#x}}}", type_name(dtype), bits);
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
  if (divides && divides_unsigned(node)) variant = "_unsigned";
  if (has_approximation(node) && (options.approximate_functions || node->attributes.may_flush))
    variant = "_approximate";
  return fmt::format("op_{}{}({})", info(node->op).name, variant, fmt::join(operands, ", "));
}

std::string_view Writer::span_type(Value node, Axis axis) const {
  if (is_whole(node, axis)) return "Whole";
  if (index_type(node->shape()[axis]) != "int") return "LongSpan";
  return axis == Axis::Cols && cuts_no_pack(layout, node) ? "PackSpan" : "Span";
}

std::string Writer::span(Value node, Axis axis) const {
  const Span bounds = window_of(node)[axis];
  return is_whole(node, axis) ? "Whole{}"
                              : fmt::format("{}({}, {})", span_type(node, axis), name(bounds.begin),
                                            name(bounds.end));
}

std::string Writer::span_types(Value node) const {
  return fmt::format("{}, {}", span_type(node, Axis::Rows), span_type(node, Axis::Cols));
}

std::string Writer::strides_and_spans(Value node) const {
  return fmt::format("{}, {}, {}, {}", name(stride_of(node, Axis::Rows)),
                     name(stride_of(node, Axis::Cols)), span(node, Axis::Rows),
                     span(node, Axis::Cols));
}

std::string Writer::in_window(Value node, std::string_view row, std::string_view col) const {
  return fmt::format("{}.covers({}) && {}.covers({})", span(node, Axis::Rows), row,
                     span(node, Axis::Cols), col);
}

std::string Writer::indexed_access(Value node) const {
  return fmt::format("IndexedAccess<{}, {}>{{tensor{}, {}}}", type_name(node->dtype()),
                     span_types(node), node->index(), strides_and_spans(node));
}

std::string Writer::access(Value node, bool once) const {
  if (is_swizzled(node))
    return fmt::format("SwizzledAccess<{}, {}, {}, {}>{{tensor{}, {}, {}}}",
                       type_name(node->dtype()), layout.scratch_tensors.at(node->index()).swizzle,
                       is_all_one_piece(node), span_types(node), node->index(),
                       name(offset_of(node)), strides_and_spans(node));
  constexpr std::string_view kAlignments[] = {"Strided", "Unknown", "Likely", "Certain", "Unknown"};
  return fmt::format("Access<{}, Alignment::{}, {}, {}>{{tensor{} + {}, {}}}",
                     type_name(node->dtype()), kAlignments[static_cast<int>(alignment(node))], once,
                     span_types(node), node->index(),
                     is_indexed(node) ? "0" : name(offset_of(node)), strides_and_spans(node));
}

std::string Writer::footprint(Value access) const {
  const Parameter& tensor = program.signature->parameters[access->index()];
  std::string text = fmt::format("Footprint{{tensor{}}}", access->index());
  for (int axis = 0; axis < tensor.rank(); ++axis)
    text += fmt::format(".with_axis({}, i64(launch.words[{}]) * {})", extent(tensor.extents[axis]),
                        tensor.stride_word(axis), bytes_of(tensor.dtype));
  return text;
}

std::string_view Writer::atomic(Value node) {
  if (node->attributes.combiner == Op::Add) return "AtomicAdd";
  return node->attributes.combiner == Op::Max ? "AtomicMax" : "AtomicMin";
}

std::string Writer::staged(Value load) const {
  const Line cols = layout.line(load->shape(), Axis::Cols);
  return fmt::format("Staged<{}, {}, {}>{{stage + {}, {}}}", type_name(load->dtype()), cols.slots,
                     cols.width, layout.staged.at(load), footprint(load));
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
