// Operations that read, narrow or unite valid regions.
#include "jit/composites/ragged.hpp"

namespace pto::detail::compose {
namespace {

Term covers(const Ragged& a, const Ragged& b) {
  return b.is_empty() | ((a.counts.rows >= b.counts.rows) & (a.counts.cols >= b.counts.cols));
}

}  // namespace

ValueId valid_count(ValueId tile, Axis axis, const Site& site) {
  Tracer::at(site);
  return Ragged{tile}.counts[axis].id();
}

ValueId set_valid(ValueId tile, ValueId rows, ValueId cols, const Site& site) {
  Tracer::at(site);
  const Ragged x{tile};
  const Extents wanted = {rows, cols};
  const Extents kept = {clamp(wanted.rows, x.counts.rows), clamp(wanted.cols, x.counts.cols)};
  require((kept.rows == wanted.rows) & (kept.cols == wanted.cols),
          "[{}, {}] is not within the valid region [{}, {}]; to widen that, say what the new "
          "elements are with fillpad first",
          {wanted.rows, wanted.cols, x.counts.rows, x.counts.cols});
  return with_region(x.all, kept).id();
}

ValueId combine_parts(Op op, ValueId a, ValueId b, const Site& site) {
  Tracer::at(site);
  const Ragged x{a};
  const Ragged y{b};
  const Term x_covers = covers(x, y);
  const Term y_covers = covers(y, x);
  require(x_covers | y_covers,
          "neither of the valid regions [{}, {}] and [{}, {}] contains the other, so their union "
          "is no rectangle; pad one with fillpad",
          {x.counts.rows, x.counts.cols, y.counts.rows, y.counts.cols});
  Extents region;
  for (const Axis axis : kAxes)
    region[axis] = where(x_covers & y_covers, minimum(x.region[axis], y.region[axis]),
                         where(x_covers, x.region[axis], y.region[axis]));
  const Term from_x = where(inside(y.shape(), {y.counts}), apply(op, {x.all, y.all}), x.all);
  return with_region(where(inside(x.shape(), {x.counts}), from_x, y.all), region).id();
}

ValueId spread(ValueId model, ValueId value, const Site& site) {
  Tracer::at(site);
  const Ragged like{model};
  const Ragged result = agreeing(Ragged{Term{value}.repeated_to(like.shape())}, like);
  return with_region(result.all, result.region).id();
}

}  // namespace pto::detail::compose
