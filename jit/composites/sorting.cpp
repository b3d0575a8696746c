// The language's sorts, and its positions of extremes.
#include "jit/composites/comparisons.hpp"

namespace pto::detail::compose {
namespace {

Pair in_region(const Entries& entries, const Extents& region) {
  return {with_region(entries.values, region).id(), with_region(entries.indices, region).id()};
}

}  // namespace

ValueId arg_extreme(Op extreme, Axis axis, ValueId tile, const Site& site) {
  Tracer::at(site);
  const Ragged x{tile};
  std::ignore = positions(x.shape(), axis);  // Checks that they fit INT32.
  const Term index = add_node(Op::ArgExtreme, {DType::INT32, with_extent(x.shape(), axis, {})},
                              {x.all, x.counts[axis]}, {.axis = axis, .combiner = extreme});
  Extents region = x.region;
  region[axis] = 1;
  return with_region(index, region).id();
}

Pair sort(Pair tiles, std::optional<ValueId> run, const Site& site) {
  Tracer::at(site);
  const Ragged indices{tiles.second};
  const Ragged x = agreeing(Ragged{tiles.first}, indices);
  if (run) require(Term{*run} > 0, "a run has at least one column, not {}", {*run});
  const Entries unsorted = {x.all, indices.all};
  Entries sorted = sort_runs(unsorted, x.counts.cols, run);
  // Reverse mode cannot go back through the network's loops, but can through one gather.
  sorted.values = with_tangent(sorted.values, x.all, [&](const Term& tangent) {
    const Shape shape = x.shape();
    const Carried origins{positions(shape, Axis::Cols).repeated_to(shape)};
    sort_runs(unsorted, x.counts.cols, run, &origins);
    return gathered(tangent, shape, {extents_of(shape)}, origins.get(), {extent_of(shape.cols), 0},
                    Picks::InRow);
  });
  return in_region(sorted, x.region);
}

Pair top(ValueId tile, const Extent& cols, const Site& site) {
  const Tracer& tracer = Tracer::at(site);
  const Ragged x{tile};
  const Shape shape = tracer.tile_shape(x.shape().rows, tracer.resolve(cols));
  std::ignore = positions(x.shape(), Axis::Cols);  // Checks that the columns fit INT32.
  const std::vector operands = {x.all, x.counts.cols};
  return in_region({add_node(Op::Sort, {x.dtype(), shape}, operands, {0}),
                    add_node(Op::Sort, {DType::INT32, shape}, operands, {1})},
                   {x.region.rows, minimum(x.counts.cols, extent_of(shape.cols))});
}

Pair sort_rows(ValueId tile, const Extent& cols, const Site& site) {
  const Pair sorted = top(tile, cols, site);
  return in_region({sorted.first, sorted.second}, Ragged{tile}.region);
}

}  // namespace pto::detail::compose
