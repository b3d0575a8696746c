#include "backends/cuda/plan/matrix/tensor_map.hpp"

#include <algorithm>

#include "jit/ir/access.hpp"

namespace pto::jit::cuda {
namespace {

constexpr int kLongestBox = 256;

/// The axis of `tensor` whose stride `value` is, or -1.
int axis_with_stride(const Parameter& tensor, Value value) {
  const int axis = value->op == Op::Argument ? value->index() - tensor.stride_word(0) : -1;
  return axis >= 0 && axis < tensor.rank() ? axis : -1;
}

bool has_stride(const Parameter& tensor, Value term) {
  const auto is_stride = [&](Value value) { return axis_with_stride(tensor, value) >= 0; };
  if (term->op == Op::Add)
    return std::ranges::any_of(term->operands,
                               [&](Value part) { return has_stride(tensor, part); });
  return is_stride(term) || (term->op == Op::Mul && std::ranges::any_of(term->operands, is_stride));
}

/// An offset is a sum of coordinates times strides. No user's value is a stride, so what has none
/// belongs to the contiguous axis. A null term stands for 1.
void split_offset(Value term, const TensorMap& map, std::vector<std::vector<Value>>& corner) {
  const auto add = [&](Value stride, Value coordinate) {
    const auto axis = std::ranges::find(map.axes, axis_with_stride(map.tensor, stride));
    corner[axis - map.axes.begin()].push_back(coordinate);
  };
  if (!has_stride(map.tensor, term)) {
    corner[0].push_back(term);
  } else if (term->op == Op::Add) {
    for (const Value part : term->operands) split_offset(part, map, corner);
  } else if (term->op == Op::Mul) {
    const int side = axis_with_stride(map.tensor, term->operands[0]) >= 0 ? 0 : 1;
    add(term->operands[side], term->operands[1 - side]);
  } else {
    add(term, nullptr);
  }
}

}  // namespace

std::optional<TensorMap> map_tensor(const Program& program, Value load, const PanelLayout& panel) {
  const Parameter& tensor = program.signature->parameters[load->index()];
  const int across = axis_with_stride(tensor, stride_of(load, other(panel.along)));
  std::vector<int> axes;
  for (int axis = 0; axis < tensor.rank(); ++axis)
    if (program.words[tensor.stride_word(axis)].high == 1) axes.push_back(axis);
  if (program.tensors[load->index()].alignment < kAlignedBytes || axes.size() != 1 || across < 0 ||
      !is_constant(stride_of(load, panel.along), 1) || panel.has_padded_depth ||
      panel.lines > kLongestBox)
    return std::nullopt;
  axes.push_back(across);
  for (int axis = tensor.rank() - 1; axis >= 0; --axis)
    if (axis != axes[0] && axis != across) axes.push_back(axis);
  return TensorMap{tensor, axes, panel};
}

std::vector<std::vector<Value>> corner_of(Value load, const TensorMap& map) {
  std::vector<std::vector<Value>> corner(map.axes.size());
  split_offset(offset_of(load), map, corner);
  return corner;
}

}  // namespace pto::jit::cuda
