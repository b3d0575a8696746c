// Loads and stores.
#include <algorithm>

#include "tests/fuzz/kernels/access.hpp"
#include "tests/fuzz/kernels/far_indices.hpp"

namespace pto::fuzz {
namespace {

constexpr const char* kPolicies[] = {"fail", "clamp", "wrap", "zero"};

Bounds bounds_of(const Parameter& tensor) {
  if (!is_float(tensor.dtype)) return bounds_of_integers(tensor.dtype);
  if (tensor.is_written() || tensor.same_view_as >= 0) return {};
  if (tensor.contents >= Contents::Any) return {.has_signed_zeros = true};
  return {8, 0.25, tensor.contents == Contents::Small, true};
}

Contents any_contents(Author& a) {
  if (a.dice.percent(65)) return Contents::Small;
  return a.dice.among({Contents::Extremes, Contents::Extremes, Contents::Masked, Contents::Any});
}

/// `may_move` says whether a shift along a track of the grid is allowed.
Value load(Author& a, Access access, const Track& rows, const Track& cols, bool plain,
           bool may_move) {
  const Parameter tensor = a.sketch.parameters[access.parameter];
  Value model{tensor.dtype, rows.tile, cols.tile, rows.label, cols.label, bounds_of(tensor)};
  if (a.dice.percent(plain ? 60 : 25))
    access.fill = plain ? constant(a, model.dtype, 0) : any_constant(a, model.dtype);
  for (const auto& [axis, track] : {std::pair{Axis::Rows, &rows}, {Axis::Cols, &cols}})
    if ((!plain || (access.fill && goes_far(a))) &&
        vary(a, access, axis, *track, may_move || !track->is_in_grid))
      model.valid(axis) = a.new_label();
  if (access.fill)
    model = {model.dtype, model.rows, model.cols,
             kUnbounded,  kUnbounded, either(model.bounds, access.fill->bounds)};
  return a.define(model,
                  fmt::format("load<{}>({}, {}{})", model.shape(), access.name(), access.place(),
                              access.options()),
                  [=](Trace& t) {
                    return record::load(access.tensor(), access.ids(t), model.rows.extent,
                                        model.cols.extent, access.limits(t),
                                        Access::id(t, access.fill), t.site);
                  });
}

Value read(Author& a, const Access& access, const Value& fallback) {
  return a.define(
      {.dtype = fallback.dtype,
       .bounds = bounds_of(a.sketch.parameters[access.parameter]),
       .is_scalar = true},
      fmt::format("read({}, {}, {})", access.name(), access.place(), fallback.name),
      [=](Trace& t) { return record::read(access.tensor(), access.ids(t), t[fallback], t.site); });
}

/// A track whose tensor has room for a few tiles, give or take an element.
Track widened(Author& a, const Side& tile) {
  Track track = *track_for(a, tile, true);
  if (a.dice.percent(60))
    track.tensor = Side::fixed(
        std::max<Int>((tile.length * a.dice.between(1, 3)) + a.dice.among({0, 0, 0, -1, 1}), 1));
  return track;
}

/// Such that tiles just touch, overlap or leave gaps, as some loop or the grid moves them.
Value any_offset(Author& a, const Track& track, bool may_be_negative) {
  const auto tile = static_cast<double>(track.tile.length);
  Value start = constant(a, DType::INT64, a.dice.among({0.0, 0.0, 1.0, tile, 2 * tile}));
  const auto counter = a.pick([](const Value& x) { return x.name.starts_with("i"); });
  const Int way = a.dice.between(0, 9);
  if (way < 4) return track.offset && way < 3 ? *track.offset : start;
  if (way < 5 || !counter) return start;
  if (way < 6) return apply(a, Op::Add, {*counter, track.offset.value_or(start)});
  if (way < 7) return apply(a, a.dice.among({Op::Div, Op::Rem}), *counter, 2);
  const Value moved = apply(a, Op::Mul, *counter, a.dice.among({1.0, 2.0, tile, tile}));
  if (way < 9) return apply(a, Op::Add, {moved, start});
  const Value backwards = apply(a, Op::Sub, {start, moved});
  return may_be_negative ? backwards : apply(a, Op::Max, backwards, 0);
}

Value load_anywhere(Author& a, Access access, Track rows, Track cols) {
  if (a.dice.percent(30)) access.fill = any_scalar(a, a.sketch.parameters[access.parameter].dtype);
  for (const auto& [axis, track] : {std::pair{Axis::Rows, &rows}, {Axis::Cols, &cols}}) {
    access.offset(axis) = any_offset(a, *track, access.fill.has_value());
    track->label = a.new_label();
  }
  return load(a, access, rows, cols, false, true);
}

/// Runs `write` once or more: plainly, in a loop, or in the arms of a branch.
void write_patches(Author& a, const std::function<void()>& write) {
  const auto patch = [&] { a.part(write); };
  for (Int count = a.dice.among({1, 1, 2}); count > 0; --count) {
    const Int way = a.dice.between(0, 9);
    if (way < 5)
      patch();
    else if (way < 7)
      write_counting_loop(a, patch);
    else
      when(a, condition(a), patch, way < 9 ? std::function{patch} : nullptr);
  }
}

Access varied_access_to(Author& a, const Store& store) {
  Access access = access_to(a, store);
  vary(a, access, Axis::Rows, *store.rows, !store.rows->is_in_grid);
  vary(a, access, Axis::Cols, *store.cols, !store.cols->is_in_grid);
  return access;
}

/// A tensor that statements both load and store.
Store any_store(Author& a) {
  if (!a.stores.empty() && a.dice.percent(80)) return a.dice.among(a.stores);
  Store store = add_store(a, {.role = Role::InOut, .contents = any_contents(a)}, any_tile(a));
  if (!a.is_smooth() && a.dice.percent(40)) {
    Parameter alias = a.sketch.parameters[store.parameter];
    alias.role = Role::In;
    alias.same_view_as = store.parameter;
    store.alias = a.add_parameter(alias);
  }
  return a.stores.emplace_back(store);
}

struct Indexing {
  Value index;
  OutOfRange policy;

  [[nodiscard]] std::string text() const {
    return fmt::format("OutOfRange::{}", kPolicies[static_cast<int>(policy)]);
  }
};

Indexing indexing(Author& a, const Side& rows, const Side& cols, Int count) {
  const auto policy = static_cast<OutOfRange>(a.dice.between(0, 3));
  if (policy == OutOfRange::fail && a.takes_care(95))
    return {indices(a, rows, cols, count), policy};
  if (policy != OutOfRange::fail && goes_far(a))
    return {apply(a, Op::Add, {cast(a, indices(a, rows, cols, count), DType::INT64), far_index(a)}),
            policy};
  return {apply(a, Op::Sub, cast(a, indices(a, rows, cols, count + 4), DType::INT32), 2), policy};
}

}  // namespace

Value scalar_parameter(Author& a, DType dtype, const detail::Literal& number) {
  const int position = a.add_parameter({.dtype = dtype, .number = number});
  const Bounds bounds = is_float(dtype) ? Bounds{8, 1, true, true} : bounds_of_integers(dtype);
  return a.inline_value({.dtype = dtype, .bounds = bounds, .is_scalar = true},
                        fmt::format("p{}", position + 1),
                        [=](Trace& /*t*/) { return record::scalar_parameter(position); });
}

Value load_input(Author& a, DType dtype, const Side& rows, const Side& cols, bool plain) {
  if (a.free_parameters() < 4) return full(a, constant(a, dtype, 1), rows, cols);
  Track* const down = track_for(a, rows, true);
  Track* const across = track_for(a, cols, true);
  const Contents contents = plain ? Contents::Small : any_contents(a);
  const Access access =
      add_tensor(a, {.role = Role::In, .dtype = dtype, .contents = contents}, *down, *across);
  if (a.sketch.parameters[access.parameter].shape == std::vector{down->tensor, across->tensor})
    a.inputs.push_back({access.parameter, -1, down, across, false});
  return load(a, access, *down, *across, plain, true);
}

Value load_scaled(Author& a, DType dtype, const Side& rows, const Side& cols, Contents contents,
                  double scale) {
  if (a.free_parameters() < 4) return full(a, constant(a, dtype, 1), rows, cols);
  const Track& down = *track_for(a, rows, true);
  const Track& across = *track_for(a, cols, true);
  const Parameter tensor{.role = Role::In, .dtype = dtype, .contents = contents, .scale = scale};
  return load(a, add_tensor(a, tensor, down, across), down, across, true, true);
}

void observe(Author& a, const Value& x, const std::optional<Tolerance>& tolerance) {
  if (a.free_parameters() < 1) return;
  const Tolerance wanted =
      tolerance.value_or(Tolerance{.checks_signs_of_zeros = x.bounds.has_signed_zeros});
  const Access access =
      access_to(a, add_store(a, {.role = Role::Out, .tolerance = wanted}, x, !x.is_scalar));
  if (!x.is_scalar) return store(a, {}, x, access);
  a.add_line(fmt::format("write({}, {}, {});", x.name, access.place(), access.name()),
             [=](Trace& t) { record::write(t[x], access.tensor(), access.ids(t), t.site); });
}

void write_load(Author& a) {
  a.offer(any_tile(a, [](const Value& /*earlier*/) { return false; }));
}

void write_second_load(Author& a) {
  if (a.inputs.empty()) return write_load(a);
  const Store input = a.dice.among(a.inputs);
  Access access = access_to(a, input);
  if (a.dice.percent(75)) return a.offer(load_anywhere(a, access, *input.rows, *input.cols));
  access.offsets.back() = index_between(a, -1, input.cols->tensor.length);
  a.offer(read(a, access, any_scalar(a, a.sketch.parameters[input.parameter].dtype)));
}

void write_patchwork_load(Author& a) {
  const Value sum = padded(a, float_tile(a));
  const Track rows = widened(a, sum.rows), cols = widened(a, sum.cols);
  const Access access = add_tensor(a, {.role = Role::In, .dtype = sum.dtype}, rows, cols);
  const Variable total = declare(a, sum, true);
  write_patches(a, [&] {
    const Value term = padded(a, apply(a, Op::Sin, {load_anywhere(a, access, rows, cols)}));
    assign(a, total, apply(a, Op::Add, {value_of(a, total), term}));
  });
  a.offer(value_of(a, total));
}

void write_patchwork_store(Author& a) {
  const Value x = float_tile(a);
  const Track rows = widened(a, x.rows), cols = widened(a, x.cols);
  const Op op = a.dice.percent(60) || detail::is_half(x.dtype) ? Op::StoreTile : Op::AtomicTile;
  // Each iteration has a plane of its own, in which the patches may overlap.
  const Side planes = Side::fixed(std::max<Int>(a.grid_size, 1));
  const int tensor = a.add_parameter(
      {.role = Role::InOut, .dtype = x.dtype, .shape = {planes, rows.tensor, cols.tensor}});
  const Value plane = a.has_grid ? block_index(a) : constant(a, DType::INT64, 0);
  write_patches(a, [&] {
    Access access{tensor, false, {plane, any_offset(a, rows, false), any_offset(a, cols, false)}};
    vary(a, access, any_axis(a), cols, false);
    store(a, {op}, apply(a, Op::Mul, {x, any_scalar(a, x.dtype)}), access);
  });
}

void write_frozen_load(Author& a) {
  const Value like = float_tile(a);
  const Track& rows = *track_for(a, like.rows, true);
  const Track& cols = *track_for(a, like.cols, true);
  const Parameter tensor{.role = Role::In, .dtype = like.dtype, .is_frozen = true};
  const Value x = load(a, add_tensor(a, tensor, rows, cols), rows, cols, false, true);
  a.offer(apply(a, a.dice.among({Op::Add, Op::Mul}), {like, frozen(a, x)}));
}

void write_optional_load(Author& a) {
  const Value x = padded(a, any_tile(a));
  const Track& rows = *track_for(a, x.rows, true);
  const Track& cols = *track_for(a, x.cols, true);
  const Access access = add_tensor(
      a, {.role = Role::In, .dtype = x.dtype, .is_optional = true, .is_absent = a.dice.percent(50)},
      rows, cols);
  const Value present =
      a.inline_value({.dtype = DType::Bool, .is_scalar = true}, "present(" + access.name() + ")",
                     [=](Trace& t) { return record::present(access.tensor(), t.site); });
  const Variable result = declare(a, x, true);
  when(a, present, [&] { assign(a, result, load(a, access, rows, cols, false, true)); });
  a.offer(value_of(a, result));
}

void write_update(Author& a) {
  const Store target = any_store(a);
  const DType dtype = a.sketch.parameters[target.parameter].dtype;
  const Value x = tile_of(a, dtype, target.rows->tile, target.cols->tile);
  const bool adds = detail::is_integer(dtype) && a.dice.percent(25);
  store(a, {adds ? Op::AtomicTile : Op::StoreTile}, x, varied_access_to(a, target));
}

void write_reload(Author& a) {
  const Store source = any_store(a);
  Access access = access_to(a, source);
  if (source.alias >= 0 && a.dice.percent(50)) access.parameter = source.alias;
  if (a.dice.percent(75)) return a.offer(load(a, access, *source.rows, *source.cols, false, false));

  // One element, which other threads of a GPU's group have stored or will load.
  if (!source.cols->is_in_grid)
    access.offsets.back() = index_between(a, 0, std::max<Int>(source.cols->tensor.length - 1, 0));
  if (goes_far(a)) access.offsets.back() = far_index(a);
  const DType dtype = a.sketch.parameters[source.parameter].dtype;
  const Value scalar = any_scalar(a, dtype);
  if (access.parameter == source.parameter && a.dice.percent(50))
    return a.add_line(
        fmt::format("write({}, {}, {});", scalar.name, access.place(), access.name()),
        [=](Trace& t) { record::write(t[scalar], access.tensor(), access.ids(t), t.site); });
  a.offer(read(a, access, scalar));
}

void write_tensor_gather(Author& a) {
  const Value like = any_tile(a);
  const Track table{{}, Side::fixed(a.dice.between(1, 9))};
  const Track& cols = *track_for(a, like.cols, true);
  const Access access = add_tensor(
      a, {.role = Role::In, .dtype = like.dtype, .contents = any_contents(a)}, table, cols);
  const Bounds bounds = bounds_of(a.sketch.parameters[access.parameter]);
  if (access.offsets.size() > 1 && a.dice.percent(50)) {
    const Indexing by = indexing(a, like.rows, {}, table.tensor.length);
    return a.offer(
        a.define({like.dtype, like.rows, like.cols, by.index.valid_rows, cols.label, bounds},
                 fmt::format("gather_rows<{}>({}, {}, {}, {})", like.cols.text(), access.name(),
                             access.place(), by.index.name, by.text()),
                 [=](Trace& t) {
                   return compose::load_rows(access.tensor(), access.ids(t), t[by.index],
                                             like.cols.extent, by.policy, t.site);
                 }));
  }
  const Indexing by = indexing(a, like.rows, like.cols, table.tensor.length * cols.tensor.length);
  a.offer(a.define(
      {like.dtype, like.rows, like.cols, by.index.valid_rows, by.index.valid_cols, bounds},
      fmt::format("mgather({}, {}, {})", access.name(), by.index.name, by.text()), [=](Trace& t) {
        return compose::load_elements(access.tensor(), t[by.index], by.policy, t.site);
      }));
}

void write_tensor_scatter(Author& a) {
  const Value given = padded(a, any_tile(a, [](const Value& x) { return x.count() < 5000; }));
  // Flat indices reach the whole tensor, so in a grid they may only add.
  const bool is_flat = a.dice.percent(40);
  const bool adds = (is_flat && a.has_grid) || a.dice.percent(30);
  const std::optional<Value> x =
      adds ? addend(a, given, a.most_runs * (is_flat ? given.count() : given.rows.length)) : given;
  if (!x) return;
  const Op op = adds ? Op::AtomicTile : Op::StoreTile;
  const Store target = add_store(a, {.role = Role::InOut}, *x, false);
  const Access access = access_to(a, target);
  if (is_flat) {
    const Indexing by =
        indexing(a, x->rows, x->cols, target.rows->tensor.length * target.cols->tensor.length);
    return a.add_line(fmt::format("mscatter{}({}, {}, {}, {});", adds ? "_add" : "", x->name,
                                  by.index.name, access.name(), by.text()),
                      [=](Trace& t) {
                        compose::store_elements(op, t[*x], access.tensor(), t[by.index], by.policy,
                                                t.site);
                      });
  }
  const Indexing by =
      indexing(a, x->rows, {}, target.rows->offset ? 1 : target.rows->tensor.length);
  a.add_line(fmt::format("{}_rows({}, {}, {}, {}, {});", adds ? "atomic_add" : "scatter", x->name,
                         access.place(), by.index.name, access.name(), by.text()),
             [=](Trace& t) {
               compose::store_rows(op, t[*x], access.tensor(), access.ids(t), t[by.index],
                                   by.policy, t.site);
             });
}

}  // namespace pto::fuzz
