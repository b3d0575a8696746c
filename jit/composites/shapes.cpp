// Windows, joins and changes of shape. Each reads its source at evenly spaced places, so it lowers
// to plain strided loads.
#include "jit/composites/ragged.hpp"

namespace pto::detail::compose {
namespace {

Extents non_negative(Pair origin) {
  const Extents first = {origin.first, origin.second};
  require((first.rows >= 0) & (first.cols >= 0), "the offset [{}, {}] is negative",
          {first.rows, first.cols});
  return first;
}

Term flat(const Extents& position, const Shape& shape) {
  return (position.rows * extent_of(shape.cols)) + position.cols;
}

Term area(const Extents& extents) { return extents.rows * extents.cols; }

/// `source` inside `box`, and `background` around it.
Term overlaid(const Term& background, const Term& source, const Box& box) {
  const Shape shape = background.shape();
  const Term moved = gathered(source, shape, box, -flat(box.begin, source.shape()),
                              dense_strides(source.shape()), Picks::Rectangle);
  return where(inside(shape, box), moved, background);
}

/// The region of `target` once the non-empty `box` is valid too, if that is a rectangle.
Extents united(const Ragged& target, const Box& box, const Term& is_wanted) {
  Extents old, bounds, added, shared, region;
  for (const Axis axis : kAxes) {
    old[axis] = where(target.is_empty(), 0, target.counts[axis]);
    bounds[axis] = maximum(old[axis], box.end[axis]);
    added[axis] = box.end[axis] - box.begin[axis];
    shared[axis] = maximum(minimum(old[axis], box.end[axis]) - box.begin[axis], 0);
    const Term stays = (!is_wanted) | (bounds[axis] == old[axis]);
    region[axis] = where(stays, target.region[axis], bounds[axis]);
  }
  require((!is_wanted) | (area(old) + area(added) - area(shared) == area(bounds)),
          "the valid region [{}, {}] and the [{}, {}] elements put at [{}, {}] do not make a "
          "rectangle; pad the target with fillpad",
          {target.counts.rows, target.counts.cols, added.rows, added.cols, box.begin.rows,
           box.begin.cols});
  return region;
}

DType integer_holding(DType dtype) { return bytes_of(dtype) > 4 ? DType::INT64 : DType::INT32; }

/// Each element is cut into `parts`, the least significant first.
Term split(const Ragged& x, DType dtype, int parts) {
  const Term whole = stretched(x.all, parts).bits_as(integer_holding(x.dtype()));
  const Term shift =
      positions(whole.shape(), Axis::Cols) % parts * (std::int64_t{8} * bytes_of(dtype));
  return with_region(
      (whole >> shift).bits_as(dtype),
      {x.region.rows, unbounded_if(x.is_unbounded(Axis::Cols), x.counts.cols * parts)});
}

Term fused(const Ragged& x, DType dtype, int parts) {
  require(x.counts.cols % parts == 0,
          fmt::format("{{}} valid columns do not make whole {} elements; pad them with fillpad",
                      name_of(dtype)),
          {x.counts.cols});
  const Shape shape = {x.shape().rows, {x.shape().cols.number / parts}};
  Term bits = 0;
  for (int part = 0; part < parts; ++part) {
    const Term piece = gathered(x.all, shape, {extents_of(shape)}, part,
                                {extent_of(x.shape().cols), parts}, Picks::Distinct);
    bits = bits | (piece.bits_as(integer_holding(dtype))
                   << (std::int64_t{8} * bytes_of(x.dtype()) * part));
  }
  return with_region(bits.bits_as(dtype), {x.region.rows, unbounded_if(x.is_unbounded(Axis::Cols),
                                                                       x.counts.cols / parts)});
}

}  // namespace

ValueId slice(ValueId tile, Pair origin, const Extent& rows, const Extent& cols,
              const TileLimits& limits, const Site& site) {
  const Tracer& tracer = Tracer::at(site);
  const Shape shape = tracer.tile_shape(tracer.resolve(rows), tracer.resolve(cols));
  const PerAxis<std::int32_t> steps = tracer.steps_of(limits);
  const Ragged x{tile};
  const Extents first = non_negative(origin);
  Extents counts, region;
  Extents strides = dense_strides(x.shape());
  for (const Axis axis : kAxes) {
    const Term extent = extent_of(shape[axis]);
    const std::optional<ValueId>& limit = axis == Axis::Rows ? limits.rows : limits.cols;
    const Term available = steps[axis] > 0
                               ? (x.counts[axis] - first[axis] + (steps[axis] - 1)) / steps[axis]
                               : (first[axis] / -steps[axis]) + 1;
    if (steps[axis] < 0)
      require(first[axis] < x.counts[axis],
              "offset {} is past the {} valid elements, and the step is negative",
              {first[axis], x.counts[axis]});
    counts[axis] = clamp(limit ? minimum(available, *limit) : available, extent);
    region[axis] =
        limit ? counts[axis]
              : unbounded_if(x.is_unbounded(axis) & (counts[axis] == extent), counts[axis]);
    strides[axis] = strides[axis] * steps[axis];
  }
  const Picks picks = steps.rows == 1 && steps.cols == 1 ? Picks::Rectangle : Picks::Distinct;
  return with_region(gathered(x.all, shape, {counts}, flat(first, x.shape()), strides, picks),
                     region)
      .id();
}

ValueId element(ValueId tile, Pair position, const Site& site) {
  Tracer::at(site);
  const Ragged x{tile};
  const Extents at = non_negative(position);
  require((at.rows < x.counts.rows) & (at.cols < x.counts.cols),
          "element [{}, {}] is outside the valid region [{}, {}]",
          {at.rows, at.cols, x.counts.rows, x.counts.cols});
  return gathered(x.all, {}, {{1, 1}}, flat(at, x.shape()), {0, 0}, Picks::Anywhere).id();
}

ValueId assemble(ValueId target, ValueId source, Pair origin, const Site& site) {
  Tracer::at(site);
  const Ragged into{target};
  const Ragged x{source};
  const Extents first = non_negative(origin);
  const Extents room = extents_of(into.shape());
  require(x.is_empty() | ((first.rows <= room.rows - x.counts.rows) &
                          (first.cols <= room.cols - x.counts.cols)),
          "[{}, {}] valid elements at [{}, {}] do not fit in a tile of [{}, {}]",
          {x.counts.rows, x.counts.cols, first.rows, first.cols, room.rows, room.cols});
  Box box;
  for (const Axis axis : kAxes) {
    box.begin[axis] = clamp(first[axis], room[axis]);
    box.end[axis] = minimum(box.begin[axis] + x.counts[axis], room[axis]);
  }
  return with_region(overlaid(into.all, x.all, box), united(into, box, !x.is_empty())).id();
}

ValueId concat(ValueId a, ValueId b, Axis axis, const Site& site) {
  const Tracer& tracer = Tracer::at(site);
  const Ragged x{a};
  const Ragged y{b};
  const Axis across = jit::other(axis);
  const std::int64_t seam = x.shape()[axis].number;
  Shape shape = with_extent(x.shape(), axis, {seam + y.shape()[axis].number});
  shape = tracer.tile_shape(shape.rows, shape.cols);

  Extents region;
  region[across] = agreed(x, y, across);
  require((x.counts[axis] == seam) | (y.counts[axis] == 0),
          "the first tile is valid to only {} of {}, which would leave padding inside the result; "
          "say what it is with fillpad",
          {x.counts[axis], seam});
  region[axis] =
      unbounded_if(x.is_unbounded(axis) & y.is_unbounded(axis), x.counts[axis] + y.counts[axis]);

  Box second{extents_of(shape)};
  second.begin[axis] = seam;
  const Term first = gathered(x.all, shape, {extents_of(x.shape())}, 0, dense_strides(x.shape()),
                              Picks::Rectangle);
  return with_region(overlaid(first, y.all, second), region).id();
}

ValueId reshape(ValueId tile, const Extent& rows, const Extent& cols, const Site& site) {
  const Tracer& tracer = Tracer::at(site);
  const Shape shape = {tracer.resolve(rows), tracer.resolve(cols)};
  const Ragged x{tile};
  const Term width = extent_of(shape.cols);
  const Term count = area(x.counts);
  const Term is_prefix = (x.counts.rows <= 1) | (x.counts.cols == extent_of(x.shape().cols));
  const Term is_in_one_row = (count > 0) & (count < width);
  require((count == 0) | (is_prefix & (is_in_one_row | (count % width == 0))),
          "the valid region [{}, {}] is no rectangle in rows of {}; pad it with fillpad",
          {x.counts.rows, x.counts.cols, width});
  const Term is_unbounded = x.is_unbounded(Axis::Rows) & x.is_unbounded(Axis::Cols);
  const Extents region = {unbounded_if(is_unbounded, where(is_in_one_row, 1, count / width)),
                          unbounded_if(is_unbounded, where(is_in_one_row, count, width))};
  return with_region(
             gathered(x.all, shape, {extents_of(shape)}, 0, dense_strides(shape), Picks::Distinct),
             region)
      .id();
}

ValueId shift(ValueId tile, Axis axis, ValueId places, ValueId fill, const Site& site) {
  Tracer::at(site);
  const Ragged x{tile};
  return with_region(shifted(x.all, axis, x.counts[axis], places, fill), x.region).id();
}

ValueId reinterpret(ValueId tile, DType dtype, const Site& site) {
  Tracer::at(site);
  const int from = bytes_of(Term{tile}.dtype());
  const int to = bytes_of(dtype);
  if (from == to) return Term{tile}.bits_as(dtype).id();
  return (from > to ? split(Ragged{tile}, dtype, from / to) : fused(Ragged{tile}, dtype, to / from))
      .id();
}

ValueId interleave(ValueId target, ValueId source, int period, int lane, const Site& site) {
  Tracer::at(site);
  const Ragged into{target};
  const Ragged x{source};
  const Extents region = {agreed(into, x, Axis::Rows), into.region.cols};
  const Term places = (into.counts.cols + (period - 1 - lane)) / period;
  require(x.is_unbounded(Axis::Cols) | (x.counts.cols == places),
          "the target has {} valid columns of this pattern, but the source has {}; pad with "
          "fillpad, or narrow with set_validshape",
          {places, x.counts.cols});
  const Term is_chosen = positions(into.shape(), Axis::Cols) % period == lane;
  return with_region(where(is_chosen, stretched(x.all, period), into.all), region).id();
}

}  // namespace pto::detail::compose
