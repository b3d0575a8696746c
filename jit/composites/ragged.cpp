#include "jit/composites/ragged.hpp"

#include "jit/ir/faults.hpp"

namespace pto::detail::compose {
namespace {

std::vector<Term> after_window(const Box& box, std::initializer_list<Term> rest) {
  std::vector operands = {box.begin.rows, box.end.rows, box.begin.cols, box.end.cols};
  operands.insert(operands.end(), rest);
  return operands;
}

Term largest(const Term& tile) {
  return reduced(Op::Max, Axis::Rows, reduced(Op::Max, Axis::Cols, tile));
}

}  // namespace

Ragged::Ragged(const Term& tile) : all(with_region(tile, {jit::kUnbounded, jit::kUnbounded})) {
  for (const Axis axis : kAxes) {
    region[axis] = add_node(Op::ValidExtent, {}, {tile}, {.axis = axis});
    counts[axis] = where(is_unbounded(axis), extent_of(shape()[axis]), region[axis]);
  }
}

Term with_region(const Term& tile, const Extents& region) {
  return add_node(Op::SetValid, tile.value()->type, {tile, region.rows, region.cols});
}

Term unbounded_if(const Term& is_unbounded, const Term& count) {
  return where(is_unbounded, jit::kUnbounded, count);
}

Term agreed(const Ragged& a, const Ragged& b, Axis axis) {
  require(a.is_unbounded(axis) | b.is_unbounded(axis) | (a.region[axis] == b.region[axis]),
          jit::kRegionsDiffer, {a.counts.rows, a.counts.cols, b.counts.rows, b.counts.cols});
  return maximum(a.region[axis], b.region[axis]);
}

Ragged agreeing(const Ragged& tile, const Ragged& partner) {
  return Ragged{with_region(
      tile.all, {agreed(tile, partner, Axis::Rows), agreed(tile, partner, Axis::Cols)})};
}

Ragged row_indices(const Term& column) {
  const Ragged given{column};
  return Ragged{with_region(given.all, {where(given.counts.cols == 0, 0, given.region.rows), 1})};
}

Extents extents_of(const Shape& shape) { return {extent_of(shape.rows), extent_of(shape.cols)}; }
Extents dense_strides(const Shape& shape) { return {extent_of(shape.cols), 1}; }

Term masked(const Term& tile, const Box& box, const Term& fill) {
  return add_node(Op::Mask, tile.value()->type, after_window(box, {fill.as(tile.dtype()), tile}));
}

Term inside(const Shape& shape, const Box& box) {
  return masked(Term{1}.as(DType::Bool).repeated_to(shape), box, 0);
}

Term reduced(Op combiner, Axis axis, const Term& tile) {
  return Ragged{Term::of(builder().reduce(combiner, axis, tile.value()))}.all;
}

Term gathered(const Term& source, const Shape& shape, const Box& box, const Term& offset,
              const Extents& strides, Picks picks) {
  return add_node(Op::Gather, {source.dtype(), shape},
                  after_window(box, {source, offset.as(DType::INT64), strides.rows, strides.cols}),
                  {.picks = picks});
}

Term scattered(const Term& target, const Term& source, const Box& box, const Term& offset,
               const Extents& strides, bool adds) {
  return add_node(
      Op::Scatter, target.value()->type,
      after_window(box, {source, offset.as(DType::INT64), strides.rows, strides.cols, target}),
      {.adds = adds});
}

Term shifted(const Term& tile, Axis axis, const Term& count, const Term& places, const Term& fill) {
  const Term distance = maximum(minimum(places, count), -count);
  Box box{extents_of(tile.shape())};
  box.begin[axis] = clamp(distance, box.end[axis]);
  box.end[axis] = clamp(count + minimum(distance, 0), box.end[axis]);
  const Extents strides = dense_strides(tile.shape());
  return masked(
      gathered(tile, tile.shape(), box, -(distance * strides[axis]), strides, Picks::Rectangle),
      box, fill);
}

Term stretched(const Term& tile, std::int64_t times) {
  const Shape shape = tracer().tile_shape(tile.shape().rows, {tile.shape().cols.number * times});
  return gathered(tile, shape, {extents_of(shape)}, positions(shape, Axis::Cols) / times,
                  {extent_of(tile.shape().cols), 0}, Picks::InRow);
}

void require_of_indices(const Term& holds, const Term& indices, const Extents& counts,
                        const std::string& text, std::vector<Term> shown) {
  const Term fails = masked(!holds, {counts}, 0);
  builder().when(largest(fails).value(), [&] {
    const Term lowest = constant(indices.dtype(), jit::limit_of(indices.dtype(), false));
    shown.insert(shown.begin(), largest(where(fails, indices, lowest)));
    require(0, text, shown);
  });
}

}  // namespace pto::detail::compose
