#include "backends/cuda/plan/lines_in_place.hpp"

#include <algorithm>

namespace pto::jit::cuda {

Value find_transposed_line(const Program& program) {
  for (const Value load : find_all(program.body, Op::Load))
    if (!load->is_scalar() && program.tensors[load->index()].line_axis >= 0) return load;
  return nullptr;
}

bool steps_across_lines(const Program& traced) {
  const std::vector<Value> grids = find_all(traced.body, Op::Grid);
  if (grids.empty()) return false;
  const Value fastest = grids[0]->regions[0].parameters.back();
  bool has_lines = false;
  for (const Value load : find_all(traced.body, Op::LoadTile)) {
    const TensorInfo& tensor = traced.tensors[load->index()];
    if (tensor.line_axis < 0 || load->is_scalar()) continue;
    const Parameter& input = traced.signature->parameters[load->index()];
    const auto axis = std::ranges::find(load->operands, fastest) - load->operands.begin();
    if (!tensor.may_stay || axis >= input.rank() || load->shape().cols.is_one() ||
        traced.words[input.stride_word(static_cast<int>(axis))].high != 1)
      return false;
    has_lines = true;
  }
  return has_lines && is_constant(fastest->operands[2], 1);
}

}  // namespace pto::jit::cuda
