// Running sums, in a logarithmic number of passes that are the same on every device.
#include "jit/composites/ragged.hpp"

namespace pto::detail::compose {
namespace {

/// Each pass adds what lies twice as far back as in the last. Padding only reaches padding.
Term running_sum(const Term& tile, Axis axis, const Term& count) {
  const Shape shape = tile.shape();
  const Extents strides = dense_strides(shape);
  const Carried sum{tile};
  repeat(ceil_log2(count), [&](const Term& pass) {
    Box box{extents_of(shape)};
    box.begin[axis] = clamp(1 << pass, box.end[axis]);
    const Term so_far = sum.get();
    sum.set(so_far + gathered(so_far, shape, box, -(box.begin[axis] * strides[axis]), strides));
  });
  return sum.get();
}

}  // namespace

ValueId cumsum(ValueId tile, Axis axis, const Site& site) {
  Tracer::at(site);
  const Ragged x{tile};
  return with_region(running_sum(x.all, axis, x.counts[axis]), x.region).id();
}

Pair find_all(ValueId mask, std::int64_t most, ValueId base, const Site& site) {
  const Tracer& tracer = Tracer::at(site);
  const Ragged x{mask};
  const Shape shape = tracer.tile_shape(x.shape().rows, {most});
  const Term is_found = masked(x.all, {x.counts}, 0);
  const Term ones = is_found.as(DType::INT32);
  const Term rank = running_sum(ones, Axis::Cols, x.counts.cols);
  const Term cols = (positions(x.shape(), Axis::Cols) + Term{base}).repeated_to(x.shape());
  const Term found = scattered(Term{-1}.as(DType::INT32).repeated_to(shape), cols, {x.counts},
                               where(is_found & (rank <= most), rank - 1, -1), {most, 0});
  return {with_region(found, {x.region.rows, most}).id(),
          with_region(reduced(Op::Add, Axis::Cols, ones), {x.region.rows, 1}).id()};
}

}  // namespace pto::detail::compose
