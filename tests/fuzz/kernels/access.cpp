#include "tests/fuzz/kernels/access.hpp"

#include "tests/fuzz/kernels/far_indices.hpp"

namespace pto::fuzz {
namespace {

Value offset_along(Author& a, const Track& track) {
  return track.offset ? *track.offset : constant(a, DType::INT64, 0);
}

void vary_far(Author& a, Access& access, Axis axis, bool may_move) {
  const Int way = may_move ? a.dice.between(0, 4) : 0;
  Value& offset = access.offset(axis);
  if (way == 0) (axis == Axis::Rows ? access.valid_rows : access.valid_cols) = far_index(a);
  if (way == 1 || way == 2)
    (axis == Axis::Rows ? access.row_step : access.col_step) = a.dice.among({2, 63, 64, 1 << 24});
  if (way >= 2)
    offset = access.fill ? apply(a, Op::Add, {offset, far_index(a)}) : far_index(a, false);
}

void go_backwards(Author& a, Access& access, Axis axis, const Track& track) {
  (axis == Axis::Rows ? access.row_step : access.col_step) = a.dice.among({-1, -1, -2});
  const Int last = track.tensor.length - 1;
  access.offset(axis) = index_between(a, last - 9, last + (access.fill ? 9 : 0));
}

}  // namespace

Track* track_for(Author& a, const Side& side, bool may_be_in_grid) {
  Track* found = nullptr;
  for (Track& track : a.tracks) {
    if (track.tile != side || (track.is_in_grid && !may_be_in_grid)) continue;
    if (found == nullptr || (a.dice.percent(track.offset ? 70 : 15))) found = &track;
  }
  if (found != nullptr) return found;
  const Int length = std::max<Int>(side.length + a.dice.among({0, 0, 0, -1, -3, 2}), 1);
  return &a.tracks.emplace_back(side, Side::fixed(length), a.new_label());
}

bool vary(Author& a, Access& access, Axis axis, const Track& track, bool may_move) {
  // Most far indices empty the tile, which would leave nothing else to see.
  if (goes_far(a) && a.dice.percent(50)) {
    vary_far(a, access, axis, may_move && !track.tile.is_one());
    return true;
  }
  const Int way = a.dice.between(0, 19);
  Value& offset = access.offset(axis);
  if (way < 2)
    (axis == Axis::Rows ? access.valid_rows : access.valid_cols) =
        index_between(a, -1, track.tile.length + 1);
  else if (way < 4 && may_move && !track.tile.is_one())
    offset = apply(a, Op::Add, {offset, index_between(a, access.fill ? -9 : 0, 9)});
  else if (way < 5 && may_move && !track.tile.is_one())
    (axis == Axis::Rows ? access.row_step : access.col_step) = a.dice.between(2, 3);
  else if (way < 6 && may_move && !track.tile.is_one())
    go_backwards(a, access, axis, track);
  else
    return false;
  return true;
}

void store(Author& a, detail::Update update, const Value& x, const Access& access) {
  std::string name = "store";
  if (update.op == Op::AtomicTile) name = fmt::format("atomic_{:.3}", info(update.combiner).name);
  if (update.op == Op::GridReduce)
    name =
        fmt::format("grid_{:.3}", update.combiner == Op::Add ? "sum" : info(update.combiner).name);
  a.add_line(fmt::format("{}({}, {}, {}{});", name, x.name, access.place(), access.name(),
                         access.options()),
             [=](Trace& t) {
               record::store(update, t[x], access.tensor(), access.ids(t), access.limits(t),
                             t.site);
             });
}

Access add_tensor(Author& a, Parameter tensor, const Track& rows, const Track& cols) {
  Access access;
  if (tensor.role == Role::In && a.dice.percent(15)) {
    tensor.shape.push_back(Side::fixed(3));
    access.offsets.push_back(index_between(a, 0, a.takes_care(97) ? 2 : 3));
  }
  const bool is_vector = access.offsets.empty() && rows.tensor.is_one() && a.dice.percent(50) &&
                         (rows.tile.is_one() || (cols.tile.is_one() && !a.is_smooth()));
  for (const Track* track : {&rows, &cols}) {
    if (is_vector && track == &rows && &rows != &cols) continue;
    tensor.shape.push_back(track->tensor);
    access.offsets.push_back(offset_along(a, *track));
  }
  access.is_permuted = access.offsets.size() > 1 && a.dice.percent(12);
  if (access.is_permuted) std::swap(tensor.shape.end()[-1], tensor.shape.end()[-2]);
  access.parameter = a.add_parameter(std::move(tensor));
  return access;
}

Store add_store(Author& a, Parameter tensor, const Value& x, bool may_follow_grid) {
  Store store{0, -1, track_for(a, x.rows, true), track_for(a, x.cols, true), false};
  for (const Track& track : a.tracks)
    store.has_block_axis |=
        track.is_in_grid && (!may_follow_grid || (&track != store.rows && &track != store.cols));
  if (store.has_block_axis) {
    store.rows = track_for(a, x.rows, false);
    store.cols = track_for(a, x.cols, false);
    tensor.shape.push_back(Side::fixed(std::max<Int>(a.grid_size, 1)));
  }
  tensor.shape.insert(tensor.shape.end(), {store.rows->tensor, store.cols->tensor});
  tensor.dtype = x.dtype;
  store.parameter = a.add_parameter(std::move(tensor));
  return store;
}

Value block_index(Author& a) {
  return a.inline_value({.is_scalar = true}, "get_block_idx()",
                        [](Trace& t) { return compose::block_index(t.site); });
}

Access access_to(Author& a, const Store& store) {
  Access access{store.parameter};
  if (store.has_block_axis) access.offsets.push_back(block_index(a));
  for (const Track* track : {store.rows, store.cols})
    access.offsets.push_back(offset_along(a, *track));
  return access;
}

std::optional<Value> addend(Author& a, const Value& x, Int count) {
  if (x.dtype == DType::Bool) return std::nullopt;
  if (!is_float(x.dtype)) return x;
  const Int quarters = detail::is_half(x.dtype) ? 224 : 1 << 23;
  if (4 * count > quarters) return std::nullopt;
  return tame(a, x, 32 * count > quarters ? 1 : 8);
}

}  // namespace pto::fuzz
