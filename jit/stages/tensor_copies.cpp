#include "jit/stages/tensor_copies.hpp"

#include <map>
#include <utility>

#include "jit/ir/rewriter.hpp"
#include "jit/stages/compose_stage.hpp"
#include "jit/stages/line_accesses.hpp"
#include "jit/stages/whole_writes.hpp"

namespace pto::jit {
namespace {

/// The one that is known to be contiguous, and else `line_axis`.
int contiguous_axis(const Declarations& declarations, int tensor, int line_axis) {
  const Parameter& parameter = declarations.signature->parameters[tensor];
  const auto is_unit = [&](int axis) {
    return declarations.words[parameter.stride_word(axis)].high == 1;
  };
  for (int axis = 0; axis < parameter.rank() && !is_unit(line_axis); ++axis)
    if (is_unit(axis)) return axis;
  return line_axis;
}

/// One of the two is a temporary that is contiguous along `line_axis`.
void copy_in_tiles(int from, int to, int line_axis) {
  Declarations& declarations = compose::builder().declarations();
  compose::builder().set_site(Site{"the copy"});
  const Parameter& input = declarations.signature->parameters[from];
  declarations.tensors[from].line_axis = -1;
  const int read_axis = contiguous_axis(declarations, from, line_axis);
  const int write_axis = contiguous_axis(declarations, to, line_axis);
  const bool turns = read_axis != write_axis;
  const int last = input.rank() - 1;
  const PerAxis<int> axes = {turns ? write_axis : (read_axis == last ? last - 1 : last), read_axis};
  const std::int64_t side = bytes_of(input.dtype) == 1 ? 2 * kCopiedSide : kCopiedSide;
  const Shape shape = turns ? Shape{{side}, {side}} : Shape{{kCopiedSide / 4}, {4 * kCopiedSide}};

  // Iterations that follow each other read neighbouring memory.
  std::vector<int> order;
  std::vector<Term> bounds;
  const auto step_along = [&](int axis, std::int64_t step) {
    order.push_back(axis);
    bounds.insert(bounds.end(), {0, compose::extent_of(input.extents[axis]), step});
  };
  for (int axis = 0; axis < input.rank(); ++axis)
    if (axis != axes.rows && axis != axes.cols) step_along(axis, 1);
  for (const Axis axis : kAxes) step_along(axes[axis], shape[axis].number);
  add_grid(bounds, [&](const std::vector<Term>& counters) {
    std::vector<Term> offsets(order.size());
    for (std::size_t k = 0; k < order.size(); ++k) offsets[order[k]] = counters[k];
    std::vector<Term> operands = offsets;
    operands.insert(operands.end(), {shape.rows.number, shape.cols.number});
    const Type type{input.dtype, shape};
    const Term tile = add_node(Op::LoadTile, type, operands, {.index = from, .tensor_axes = axes});
    if (turns)
      store_tile(to, {axes.cols, axes.rows}, offsets, side,
                 compose::add_node(Op::Transpose, type, {tile}));
    else
      store_tile(to, axes, offsets, shape.cols.number, tile);
  });
}

class Redirector final : public Rewriter {
 public:
  Redirector(const Program& traced, Declarations declarations, const std::map<int, int>& copies)
      : Rewriter(traced, std::move(declarations), Folding::Off), copies_(copies) {
    for (const auto& [tensor, copy] : copies)
      out.declarations().tensors[copy].written = traced.tensors[tensor].written;
  }

 private:
  Value rewrite(Value node) override {
    if ((!reads_tensor(node->op) && node->op != Op::StoreTile) || !copies_.contains(node->index()))
      return copy(node);
    Node access = remapped(node);
    access.attributes.index = copies_.at(node->index());
    return out.add(std::move(access));
  }

  const std::map<int, int>& copies_;
};

}  // namespace

std::optional<Program> copy_inputs(Staging& staging, const Program& traced) {
  std::map<int, int> copies;
  for (int position = 0; const Parameter& input : traced.signature->parameters) {
    // TMA is fastest when a factor's lines start on a cache line.
    if (const TensorInfo& tensor = traced.tensors[position]; tensor.line_axis >= 0)
      copies[position] = staging.add_temporary(input.dtype, input.extents, {}, tensor.line_axis,
                                               tensor.is_factor ? 128 : kAlignedBytes);
    ++position;
  }
  for (const auto& pair : copies)
    staging.add_stage(
        {stage_of(
             staging.declarations(),
             [&] { copy_in_tiles(pair.first, pair.second, traced.tensors[pair.first].line_axis); }),
         fmt::format("copies {}, whose lines {}; a tensor in which they are would save this pass "
                     "over memory",
                     traced.signature->argument_name(pair.first),
                     traced.tensors[pair.first].is_factor
                         ? fmt::format("along axis {} are not contiguous and aligned to 16 bytes",
                                       traced.tensors[pair.first].line_axis)
                         : "are not contiguous")});
  if (copies.empty()) return std::nullopt;
  return Redirector{traced, staging.declarations(), copies}.run();
}

bool add_with_output_copies(Staging& staging, const Program& traced,
                            const std::function<void(const Program&)>& add_kernel) {
  std::vector<int> outputs;
  for (int position = 0; position < std::ssize(traced.signature->parameters); ++position)
    if (traced.tensors[position].stored_line_axis >= 0) outputs.push_back(position);
  std::map<int, int> copies;
  for (const int position : find_written_whole(traced, outputs)) {
    const Parameter& output = traced.signature->parameters[position];
    copies[position] = staging.add_temporary(output.dtype, output.extents, {},
                                             traced.tensors[position].stored_line_axis);
  }
  if (copies.empty()) return false;
  add_kernel(Redirector{traced, staging.declarations(), copies}.run());
  for (const auto& pair : copies) {
    const auto copy = [&] {
      copy_in_tiles(pair.second, pair.first, traced.tensors[pair.first].stored_line_axis);
    };
    staging.add_stage(
        {stage_after(traced, staging.declarations(), copy),
         fmt::format("copies the result to {}, whose lines are not contiguous; a tensor in which "
                     "they are would save this pass over memory",
                     traced.signature->argument_name(pair.first))});
  }
  return true;
}

}  // namespace pto::jit
