#include "jit/passes/gather_sources.hpp"

namespace pto::jit {

NodeMap<bool> find_tiles_gathered_in_loops(const Program& traced) {
  NodeMap<bool> found{traced};
  for (const Op op : {Op::Grid, Op::For})
    for (const Value loop : find_all(traced.body, op))
      for (const Value gather : find_all(loop->regions[0], Op::Gather))
        found[payload_of(gather)] |= payload_of(gather)->depth <= loop->depth;
  return found;
}

bool is_line_in_tensor(const Declarations& program, Value tile) {
  return tile->op == Op::Load && !is_indexed(tile) && !program.tensors[tile->index()].written &&
         tile->shape()[other(inner_axis(tile->shape()))].is_one() && is_whole(tile, Axis::Rows) &&
         is_whole(tile, Axis::Cols);
}

Address through_line(Builder& out, Address address, Value line) {
  const Value step = stride_of(line, inner_axis(line->shape()));
  if (!address.offset->is_scalar())
    address.exists = out.apply(Op::Ne, {address.offset, out.integer(kNowhere)});
  address.offset =
      out.apply(Op::Add, {out.apply(Op::Mul, {address.offset, step}), offset_of(line)});
  for (const Axis axis : kAxes)
    address.strides[axis] = out.apply(Op::Mul, {address.strides[axis], step});
  return address;
}

}  // namespace pto::jit
