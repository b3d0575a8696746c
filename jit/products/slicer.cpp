#include "jit/products/slicer.hpp"

#include <algorithm>

namespace pto::jit {
namespace {

/// The axis along which an operand is cut when `node` is; nothing for one that is taken whole.
std::optional<Axis> axis_of_operand(Value node, std::size_t position, Axis axis) {
  if (node->op == Op::MatMul && position == (axis == Axis::Cols ? 0 : 1)) return std::nullopt;
  if (node->op == Op::Transpose) axis = other(axis);
  return node->operands[position]->shape()[axis].is_one() ? std::nullopt : std::optional{axis};
}

}  // namespace

bool is_sliceable(Value tile, Axis axis) {
  constexpr Op kSliceable[] = {Op::Broadcast, Op::Iota, Op::Transpose, Op::FillPad,
                               Op::SetValid,  Op::Mask, Op::MatMul,    Op::LoadTile};
  if (tile->op == Op::Reduce) return tile->attributes.axis != axis && tile->operands.size() == 1;
  return is_elementwise(tile->op) || is_placement(tile->op) ||
         std::ranges::count(kSliceable, tile->op) > 0;
}

void Slicer::prepare(Value tile, Axis axis) {
  const bool needs_leave = tile->op == Op::LoadTile || tile->op == Op::MatMul;
  if (!is_sliceable(tile, axis) || (needs_leave && !may_repeat_(tile)))
    wholes_.try_emplace(tile, Term::of(outside_(tile)));
  else if (remade_.emplace(tile, axis).second)
    prepare_operands(tile, axis);
}

void Slicer::prepare_operands(Value node, Axis axis) {
  for (std::size_t k = 0; k < node->operands.size(); ++k)
    if (const std::optional<Axis> cut = axis_of_operand(node, k, axis))
      prepare(node->operands[k], *cut);
}

void Slicer::start_trip(const Term& first, Size width) {
  first_ = first;
  width_ = width;
}

Term Slicer::slice(Value tile, Axis axis) {
  if (tile->shape()[axis].is_one()) return Term::of(outside_(tile));
  if (const auto found = slices_.find({tile, axis}); found != slices_.end()) return found->second;
  const Term part = remade_.contains({tile, axis}) ? on_slices(tile, axis) : cut_out(tile, axis);
  return slices_[{tile, axis}] = part;
}

Term Slicer::on_slices(Value node, Axis axis) {
  Node part{node->op,
            {node->dtype(), with_extent(node->shape(), axis, width_)},
            {},
            node->attributes,
            node->site};
  for (std::size_t k = 0; k < node->operands.size(); ++k) {
    const std::optional<Axis> cut = axis_of_operand(node, k, axis);
    part.operands.push_back(cut ? slice(node->operands[k], *cut).value()
                                : outside_(node->operands[k]));
  }
  detail::compose::builder().set_deriving(node->is_derived);
  const std::size_t place = axis == Axis::Rows ? 0 : 1;
  if (reads_tensor(node->op) || writes_tensor(node->op))
    move_access(part, axis, detail::compose::extent_of(node->shape()[axis]));
  if (node->op == Op::SetValid)
    part.operands[1 + place] = part_of_region(Term::of(part.operands[1 + place])).value();
  if (node->op == Op::Mask)
    for (Value& bound : std::span{part.operands}.subspan(2 * place, 2))
      bound = part_of(Term::of(bound)).value();
  const Term made = Term::of(detail::compose::builder().add(std::move(part)));
  const bool counts = node->op == Op::Iota && node->attributes.axis == axis;
  return counts ? made + first_.as(DType::INT32) : made;
}

Term Slicer::part_of(const Term& count) const {
  return clamp(maximum(count, 0) - first_, width_.number);
}

Term Slicer::part_of_region(const Term& valid) const {
  return detail::compose::unbounded_if(valid < 0, part_of(valid));
}

void Slicer::move_access(Node& access, Axis axis, const Term& whole_extent) const {
  const int rank = detail::compose::builder().declarations().rank_of(&access);
  Value& limit = access.operands[rank + (axis == Axis::Rows ? 0 : 1)];
  limit = part_of(minimum(Term::of(limit), whole_extent)).value();
  const int along = access.attributes.tensor_axes[axis];
  if (along < 0) return;
  // Past every tensor all offsets are alike, and this keeps the sum from wrapping.
  const std::int64_t step = access.attributes.steps[along];
  const Term offset = Term::of(access.operands[along]);
  const Term start = step > 0 ? minimum(offset, kLargestSpan) : maximum(offset, -kLargestSpan);
  access.operands[along] = (start + (first_ * step)).value();
}

Term Slicer::cut_out(Value tile, Axis axis) const {
  namespace compose = detail::compose;
  const compose::Ragged& whole = wholes_.at(tile);
  compose::Box box{compose::extents_of(tile->shape())};
  box.end[axis] = part_of(box.end[axis]);
  const compose::Extents strides = compose::dense_strides(tile->shape());
  compose::Extents region = whole.region;
  region[axis] = part_of_region(region[axis]);
  return compose::with_region(
      compose::gathered(whole.all, with_extent(tile->shape(), axis, width_), box,
                        first_ * strides[axis], strides, Picks::Rectangle),
      region);
}

}  // namespace pto::jit
