// Updates in which the grid's iterations meet on an element.
#include "tests/fuzz/kernels/access.hpp"

namespace pto::fuzz {
namespace {

/// An extreme over the grid has no derivative.
Op any_combiner(Author& a) {
  return a.is_smooth() ? Op::Add : a.dice.among({Op::Add, Op::Add, Op::Max, Op::Min});
}

}  // namespace

void write_atomic(Author& a) {
  const Op combiner = any_combiner(a);
  const std::optional<Value> x = addend(a, any_tile(a), combiner == Op::Add ? a.most_runs : 1);
  if (!x) return;
  const Track& rows = *track_for(a, x->rows, true);
  const Track& cols = *track_for(a, x->cols, true);
  store(a, {Op::AtomicTile, combiner}, *x,
        add_tensor(a, {.role = Role::InOut, .dtype = x->dtype}, rows, cols));
}

/// Each iteration has an element of its own, so what it fetches does not depend on their order.
void write_fetch_add(Author& a) {
  const Value term = any_scalar(a, a.dice.among({DType::INT32, DType::INT64, DType::UINT8}));
  const Access access = access_to(a, add_store(a, {.role = Role::InOut}, term, false));
  a.offer(a.define(
      {.dtype = term.dtype, .bounds = bounds_of_integers(term.dtype), .is_scalar = true},
      fmt::format("atomic_fetch_add({}, {}, {})", term.name, access.place(), access.name()),
      [=](Trace& t) {
        return record::fetch_add(t[term], access.tensor(), access.ids(t), t.site);
      }));
}

void write_grid_total(Author& a) {
  const Op combiner = any_combiner(a);
  const std::optional<Value> x = addend(a, any_tile(a), combiner == Op::Add ? a.most_runs : 1);
  if (!x || !a.has_grid) return;
  // Only the grid may move a total's place.
  const auto track_of = [&](const Side& side) {
    Track track = *track_for(a, side, true);
    if (!track.is_in_grid || a.dice.percent(30)) track.offset.reset();
    return track;
  };
  const Track rows = track_of(x->rows);
  const Track cols = track_of(x->cols);
  store(a, {Op::GridReduce, combiner}, cast(a, *x, accumulator_of(x->dtype)),
        add_tensor(a, {.role = Role::Out, .dtype = x->dtype}, rows, cols));
}

}  // namespace pto::fuzz
