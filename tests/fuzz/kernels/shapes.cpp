// Statements that move elements within and between tiles, or change which are valid.
#include <algorithm>

#include "tests/fuzz/kernels/far_indices.hpp"
#include "tests/fuzz/kernels/statements.hpp"

namespace pto::fuzz {
namespace {

/// Padding makes most of these succeed, and the rest test that all devices fail alike.
Value usually_padded(Author& a, const Value& x) { return a.takes_care(93) ? padded(a, x) : x; }

Value fixed_tile(Author& a) {
  return any_tile(a, [](const Value& x) { return x.is_fixed(); });
}
/// The reference takes too long over a sorting network or a scatter of more.
constexpr Int kLongestByNetwork = 2100;

Value short_tile(Author& a) {
  const Value x = any_tile(a);
  return x.count() <= kLongestByNetwork
             ? x
             : reduce(a, Op::Max, x.cols.length > x.rows.length ? Axis::Cols : Axis::Rows, x);
}

/// A tile with the elements of `x`, and a valid region of its own.
Value ragged(Author& a, const Value& x, const Side& rows, const Side& cols) {
  return {x.dtype, rows, cols, a.new_label(), a.new_label(), x.bounds};
}

Value of_both(Value model, const Value& other) {
  model.bounds = either(model.bounds, other.bounds);
  return model;
}

Value as_indices(Value model) {
  model.dtype = DType::INT32;
  model.bounds = bounds_of_integers(DType::INT32);
  return model;
}

Side part_of(Author& a, const Side& side) {
  return a.dice.percent(40) ? side
                            : Side::fixed(a.dice.between(1, std::clamp<Int>(side.length, 1, 40)));
}

void write_concat(Author& a) {
  Value x = usually_padded(a, fixed_tile(a));
  const Axis axis = any_axis(a);
  Value model = ragged(a, x, x.rows, x.cols);
  if (model.side(axis).is_named()) return;
  model.side(axis) = part_of(a, x.side(axis));
  const Value y = usually_padded(a, tile_of(a, x.dtype, model.rows, model.cols));
  model.side(axis) = Side::fixed(model.side(axis).length + x.side(axis).length);
  a.offer(
      a.define(of_both(model, y),
               fmt::format("concat{}({}, {})", axis == Axis::Rows ? "_rows" : "", x.name, y.name),
               [=](Trace& t) { return compose::concat(t[x], t[y], axis, t.site); }));
}

void write_interleave(Author& a) {
  const Value x = usually_padded(a, fixed_tile(a));
  if (x.cols.is_named() || x.cols.length % 2 != 0) return;
  const Value y = usually_padded(a, tile_of(a, x.dtype, x.rows, Side::fixed(x.cols.length / 2)));
  const int lane = a.dice.among({0, 1});
  a.offer(a.define(of_both(x, y),
                   fmt::format("scatter_mask<MaskPattern::{}>({}, {})", lane == 0 ? "even" : "odd",
                               x.name, y.name),
                   [=](Trace& t) { return compose::interleave(t[x], t[y], 2, lane, t.site); }));
}

void offer_one_of(Author& a, Value values, const std::string& expression,
                  const std::function<compose::Pair(Trace&)>& call) {
  values.bounds.has_signed_zeros = false;
  if (a.dice.percent(50))
    a.offer(a.define(values, expression + ".values", [=](Trace& t) { return call(t).first; }));
  else
    a.offer(a.define(as_indices(values), expression + ".indices",
                     [=](Trace& t) { return call(t).second; }));
}

void write_sort(Author& a, const Value& x) {
  if (a.dice.percent(50)) {
    const Int count = a.dice.between(1, std::clamp<Int>(x.cols.length, 1, 36));
    return offer_one_of(a, ragged(a, x, x.rows, Side::fixed(count)),
                        fmt::format("row_topk<{}>({})", count, x.name),
                        [=](Trace& t) { return compose::top(t[x], count, t.site); });
  }
  if (x.count() > kLongestByNetwork || a.dice.percent(60))
    return offer_one_of(a, x, "row_sort(" + x.name + ")",
                        [=](Trace& t) { return compose::sort_rows(t[x], x.cols.extent, t.site); });
  const Value order = iota(a, Axis::Cols, x.rows, x.cols);
  const Value run = constant(a, DType::INT64, 32);
  offer_one_of(a, x, fmt::format("sort32({}, {})", x.name, order.name),
               [=](Trace& t) { return compose::sort({t[x], t[order]}, t[run], t.site); });
}

}  // namespace

void write_transpose(Author& a) { a.offer(transpose(a, any_tile(a))); }

void write_region(Author& a) {
  const Value x = any_tile(a);
  const Int way = a.dice.between(0, 9);
  if (way < 4)
    return a.offer(
        fillpad(a, x, a.dice.percent(70) ? any_constant(a, x.dtype) : any_scalar(a, x.dtype)));
  if (way < 7) {
    const Value whole = usually_padded(a, x);
    const Value rows = index_between(a, x.rows.is_one() ? 1 : 0, x.rows.length);
    const Value cols = index_between(a, 0, x.cols.length);
    return a.offer(
        a.define(ragged(a, whole, x.rows, x.cols),
                 fmt::format("set_validshape({}, {}, {})", whole.name, rows.name, cols.name),
                 [=](Trace& t) { return compose::set_valid(t[whole], t[rows], t[cols], t.site); }));
  }
  if (way < 8) {
    const Value scalar = any_scalar(a, x.dtype);
    return a.offer(a.define(of_both(x, scalar), fmt::format("expands({}, {})", x.name, scalar.name),
                            [=](Trace& t) { return compose::spread(t[x], t[scalar], t.site); }));
  }
  const Op op = x.dtype == DType::Bool ? Op::Max : a.dice.among({Op::Add, Op::Max, Op::Min});
  const Value y = tile_of(a, x.dtype, x.rows, x.cols);
  Value model = of_both(ragged(a, x, x.rows, x.cols), y);
  model.bounds = {2 * model.bounds.magnitude, model.bounds.grain, false,
                  model.bounds.has_signed_zeros};
  if (!is_float(x.dtype)) model.bounds = x.bounds;
  a.offer(a.define(model, fmt::format("part_{:.3}({}, {})", info(op).name, x.name, y.name),
                   [=](Trace& t) { return compose::combine_parts(op, t[x], t[y], t.site); }));
}

void write_slice(Author& a) {
  const Value x = any_tile(a);
  const Side rows = part_of(a, x.rows);
  const Value model = ragged(a, x, rows, part_of(a, x.cols));
  const auto origin = [&](const Side& side) {
    return goes_far(a) ? far_index(a, false) : index_between(a, 0, side.length / 2);
  };
  const Value row = origin(x.rows);
  const Value col = origin(x.cols);
  const Int step = a.dice.among({1, 1, 1, 1, 2, -1});
  a.offer(a.define(model,
                   fmt::format("slice<{}>({}, {{{}, {}}}, {{.col_step = {}}})", model.shape(),
                               x.name, row.name, col.name, step),
                   [=](Trace& t) {
                     return compose::slice(t[x], {t[row], t[col]}, model.rows.extent,
                                           model.cols.extent, {{}, {}, 1, step}, t.site);
                   }));
}

void write_shift(Author& a) {
  Value x = any_tile(a);
  const Axis axis = any_axis(a);
  const Value places =
      goes_far(a) ? far_index(a) : index_between(a, -x.side(axis).length / 2 - 1, 9);
  const Value fill = any_scalar(a, x.dtype);
  a.offer(
      a.define(of_both(x, fill),
               fmt::format("{}_shift({}, {}, {})", prefix_of(axis), x.name, places.name, fill.name),
               [=](Trace& t) { return compose::shift(t[x], axis, t[places], t[fill], t.site); }));
}

void write_join(Author& a) {
  const Int way = a.dice.between(0, 9);
  if (way < 4) return write_concat(a);
  if (way < 6) return write_interleave(a);
  const Value x = usually_padded(a, any_tile(a));
  const Side rows = part_of(a, x.rows);
  const Value y = tile_of(a, x.dtype, rows, part_of(a, x.cols));
  const Value row = index_between(a, 0, std::max<Int>(x.rows.length - y.rows.length, 0));
  const Value col = index_between(a, 0, std::max<Int>(x.cols.length - y.cols.length, 0));
  a.offer(
      a.define(of_both(ragged(a, x, x.rows, x.cols), y),
               fmt::format("assemble({}, {}, {{{}, {}}})", x.name, y.name, row.name, col.name),
               [=](Trace& t) { return compose::assemble(t[x], t[y], {t[row], t[col]}, t.site); }));
}

void write_reshape(Author& a) {
  const Value x = usually_padded(a, fixed_tile(a));
  if (!x.is_fixed()) return;
  Int rows = a.dice.between(1, std::min<Int>(x.count(), 32));
  while (x.count() % rows != 0) --rows;
  const Value model = ragged(a, x, Side::fixed(rows), Side::fixed(x.count() / rows));
  if (model.has_shape_of(x)) return;
  a.offer(a.define(model, fmt::format("reshape<{}>({})", model.shape(), x.name), [=](Trace& t) {
    return compose::reshape(t[x], model.rows.extent, model.cols.extent, t.site);
  }));
}

void write_gather(Author& a) {
  const Value x = usually_padded(a, any_tile(a));
  const Int way = a.dice.between(0, 9);
  if (way == 0) {
    const int bytes = detail::bytes_of(x.dtype);
    const Int per_block = 32 / bytes;
    const Value first = cast(
        a, indices(a, Side::fixed(2), Side::fixed(3), x.count() - per_block + 1), DType::INT32);
    const Value offsets = apply(a, Op::Mul, first, bytes);
    if (x.count() < per_block) return;
    return a.offer(a.define(ragged(a, x, Side::fixed(2), Side::fixed(3 * per_block)),
                            fmt::format("gatherb({}, {})", x.name, offsets.name), [=](Trace& t) {
                              return compose::gather_blocks(t[x], t[offsets], 32, t.site);
                            }));
  }
  const bool by_row = way < 5;
  const Side rows = by_row ? x.rows : part_of(a, x.rows);
  const Value index = indices(a, rows, any_side(a, rows), by_row ? x.cols.length : x.count());
  a.offer(a.define(
      ragged(a, x, index.rows, index.cols),
      fmt::format("{}gather({}, {})", by_row ? "row_" : "", x.name, index.name), [=](Trace& t) {
        return (by_row ? compose::row_gather : compose::gather)(t[x], t[index], t.site);
      }));
}

void write_scatter(Author& a) {
  const Value x = usually_padded(a, short_tile(a));
  const bool by_row = a.dice.percent(40);
  const Side rows = part_of(a, x.rows);
  const Value y =
      usually_padded(a, tile_of(a, x.dtype, rows, by_row ? x.cols : part_of(a, x.cols)));
  const Value index =
      by_row ? indices(a, rows, {}, x.rows.length) : indices(a, rows, y.cols, x.count());
  const Value model = of_both(x, y);
  if (by_row)
    return a.offer(
        a.define(model, fmt::format("scatter_update({}, {}, {})", x.name, index.name, y.name),
                 [=](Trace& t) { return compose::replace_rows(t[x], t[y], t[index], t.site); }));
  a.offer(a.define(model, fmt::format("scatter({}, {}, {})", x.name, y.name, index.name),
                   [=](Trace& t) { return compose::scatter(t[x], t[y], t[index], t.site); }));
}

void write_order(Author& a) {
  const Int way = a.dice.between(0, 9);
  Value x = way < 8 ? any_tile(a) : short_tile(a);
  const Axis axis = any_axis(a);
  if (way < 3) {
    const Op extreme = a.dice.among({Op::Max, Op::Min});
    Value model = as_indices(x);
    model.side(axis) = {};
    model.valid(axis) = kOne;
    return a.offer(
        a.define(model, fmt::format("{}_arg{:.3}({})", prefix_of(axis), info(extreme).name, x.name),
                 [=](Trace& t) { return compose::arg_extreme(extreme, axis, t[x], t.site); }));
  }
  if (way < 9 && x.dtype != DType::Bool) return write_sort(a, x);
  const Value mask = apply(a, Op::Ne, x, 0);
  const Value base = constant(a, DType::INT32, 0);
  a.offer(a.define(as_indices(ragged(a, x, x.rows, Side::fixed(5))),
                   fmt::format("gather_compare<5>({}, 0, CmpMode::ne).indices", x.name),
                   [=](Trace& t) { return compose::find_all(t[mask], 5, t[base], t.site).first; }));
}

}  // namespace pto::fuzz
