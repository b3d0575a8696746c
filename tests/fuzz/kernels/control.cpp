// Variables, loops and branches.
#include <algorithm>

#include "tests/fuzz/kernels/far_indices.hpp"
#include "tests/fuzz/kernels/statements.hpp"

namespace pto::fuzz {
namespace {

constexpr Int kMostTrips = 4;

void write_nest(Author& a, Op op, const std::vector<Range>& ranges,
                const std::function<void(const std::vector<Value>&)>& body) {
  std::vector<Value> counters;
  std::string names, bounds;
  const Int outer_runs = a.most_runs;
  for (const Range& range : ranges) {
    counters.push_back(
        a.reserve({.bounds = bounds_of_integers(DType::INT64), .is_scalar = true}, "i"));
    names += (names.empty() ? "" : ", ") + counters.back().name;
    bounds += fmt::format("{}range({}, {}, {})", bounds.empty() ? "" : ", ", range.start.name,
                          range.stop.name, range.step.name);
    a.most_runs *= range.most_trips;
  }
  a.add_line(fmt::format("for ({} : {}) {{",
                         ranges.size() == 1 ? "Index " + names : "auto [" + names + "]",
                         op == Op::Grid ? "grid(" + bounds + ")" : bounds),
             [=](Trace& t) {
               std::vector<record::Bounds> axes;
               for (const Range& range : ranges)
                 axes.push_back({t[range.start], t[range.stop], t[range.step]});
               std::vector<ValueId> ids(axes.size());
               record::open_loop(op, axes, ids, t.site);
               for (std::size_t k = 0; k < ids.size(); ++k) t.values[counters[k].slot] = ids[k];
             });
  a.scope([&] {
    for (const Value& counter : counters) a.offer(counter, false);
    body(counters);
  });
  a.add_line("}", [](Trace& /*t*/) { record::close_region(); });
  a.most_runs = outer_runs;
}

Range short_range(Author& a) {
  if (goes_far(a)) return far_range(a, kMostTrips);
  const bool descends = a.dice.percent(25);
  Range range{index_between(a, -1, 1), index_between(a, 0, kMostTrips - 1),
              descends ? index_between(a, -2, -1) : index_between(a, 1, 2), kMostTrips};
  if (descends) std::swap(range.start, range.stop);
  return range;
}

void update(Author& a, const Variable& variable) {
  const Value old = value_of(a, variable);
  Value next = partner(a, old);
  if (!next.has_shape_of(old) || a.dice.percent(60)) {
    const Op op =
        old.dtype == DType::Bool ? Op::Xor : a.dice.among({Op::Add, Op::Add, Op::Sub, Op::Max});
    next = apply(a, op, {old, next});
  }
  assign(a, variable, next);
}

/// Declares a variable or two, which `control` can assign to through the body that it is given.
void with_variables(Author& a, const std::function<void(const std::function<void()>&)>& control) {
  const std::size_t outer = a.variables.size();
  for (Int count = a.dice.between(1, 2); count > 0; --count) {
    a.part([&] {
      const Value initial = a.dice.percent(85) ? any_tile(a) : any_scalar(a, any_type(a));
      a.variables.push_back(declare(a, initial, a.dice.percent(50)));
    });
  }
  const std::vector<Variable> own{a.variables.begin() + static_cast<Int>(outer), a.variables.end()};
  control([&] {
    for (const Variable& variable : own) a.offer(value_of(a, variable), false);
    write_statements(a, a.dice.between(1, 4));
    a.part([&] {
      for (const Variable& variable : own)
        if (a.dice.percent(85)) update(a, variable);
    });
  });
  a.variables.erase(a.variables.begin() + static_cast<Int>(outer), a.variables.end());
  for (const Variable& variable : own) a.offer(value_of(a, variable));
}

}  // namespace

Variable declare(Author& a, const Value& initial, bool is_padded) {
  const Value x = is_padded ? padded(a, initial) : initial;
  Variable variable{a.sketch.variable_count++, x, is_padded};
  variable.model.name = fmt::format("x{}", variable.slot);
  variable.model.bounds = is_float(x.dtype) ? Bounds{} : bounds_of_integers(x.dtype);
  const std::string type = x.is_scalar ? fmt::format("Scalar<{}>", name_of(x.dtype))
                                       : fmt::format("Tile<{}, {}>", x.shape(), name_of(x.dtype));
  a.add_line(fmt::format("{} {} = {};", type, variable.model.name, x.name), [=](Trace& t) {
    t.variables[variable.slot] = record::declare(x.dtype, x.rows.extent, x.cols.extent, t.site);
    record::set(t.variables[variable.slot], t[x], t.site);
  });
  return variable;
}

void assign(Author& a, const Variable& variable, const Value& x) {
  const Value next = variable.is_padded ? padded(a, x) : x;
  a.add_line(fmt::format("{} = {};", variable.model.name, next.name),
             [=](Trace& t) { record::set(t.variables[variable.slot], t[next], t.site); });
}

Value value_of(Author& a, const Variable& variable) {
  Value model = variable.model;
  if (!variable.is_padded && !model.is_scalar) {
    model.valid_rows = a.new_label();
    model.valid_cols = a.new_label();
  }
  return a.define(model, model.name,
                  [=](Trace& t) { return record::get(t.variables[variable.slot], t.site); });
}

void when(Author& a, const Value& holds, const std::function<void()>& body,
          const std::function<void()>& otherwise) {
  a.add_line("when(" + holds.name + ", [&] {",
             [=](Trace& t) { record::open_then(t[holds], t.site); });
  a.scope(body);
  a.add_line(otherwise ? "}, [&] {" : "", [](Trace& /*t*/) { record::open_else(); });
  if (otherwise) a.scope(otherwise);
  a.add_line("});", [](Trace& /*t*/) { record::close_region(); });
}

void write_walk(Author& a, Op op, const std::vector<Track*>& tracks,
                const std::function<void()>& body) {
  std::vector<Range> ranges;
  std::vector<Track> before;
  const bool is_spread = goes_far(a);
  for (const Track* track : tracks) {
    const Side& tensor = track->tensor;
    const Value size =
        a.inline_value({.is_scalar = true}, "size(" + tensor.text() + ")",
                       [=](Trace& t) { return record::size(tensor.extent, t.site); });
    const Int step = track->tile.length;
    const Int trips = (tensor.length + step - 1) / step;
    ranges.push_back(is_spread
                         ? spread_range(a, trips)
                         : Range{constant(a, DType::INT64, 0), size,
                                 constant(a, DType::INT64, static_cast<double>(step)), trips});
    before.push_back(*track);
  }
  write_nest(a, op, ranges, [&](const std::vector<Value>& counters) {
    for (std::size_t k = 0; k < tracks.size(); ++k) {
      Track& track = *tracks[k];
      const Value offset = is_spread ? apply(a, Op::Mul, trip_of(a, ranges[k], counters[k]),
                                             static_cast<double>(track.tile.length))
                                     : counters[k];
      track = {track.tile, track.tensor, track.tile.is_one() ? int{kOne} : a.new_label(), offset,
               op == Op::Grid};
    }
    if (op == Op::Grid) std::tie(a.has_grid, a.grid_size) = std::pair{true, a.most_runs};
    body();
  });
  for (std::size_t k = 0; k < tracks.size(); ++k) *tracks[k] = before[k];
}

Track* free_track(Author& a) {
  Track& track = a.tracks[a.dice.percent(60) ? 3 : a.dice.between(1, 3)];
  return track.offset || track.tile.is_named() ? nullptr : &track;
}

void write_any_loop(Author& a, Track* track, const std::function<void()>& body) {
  if (track != nullptr) return write_walk(a, Op::For, {track}, body);
  write_nest(a, Op::For, {short_range(a)}, [&](const std::vector<Value>& /*counters*/) { body(); });
}

void write_counting_loop(Author& a, const std::function<void()>& body) {
  const Range range{index_between(a, 0, 1), index_between(a, 0, kMostTrips - 1),
                    index_between(a, 1, 2), kMostTrips};
  write_nest(a, Op::For, {range}, [&](const std::vector<Value>& /*counters*/) { body(); });
}

void write_summing_loop(Author& a) {
  Track* const track = a.dice.percent(60) ? free_track(a) : nullptr;
  const Variable sum = declare(a, float_tile(a), true);
  const auto add_term = [&](const std::vector<Value>& unused) {
    const Value& model = sum.model;
    Value term = tile_of(a, model.dtype, model.rows, model.cols);
    for (const Value& x : unused)
      term = apply(a, Op::Add, {term, cast(a, item(a, total_of(a, x)), model.dtype)});
    assign(a, sum, apply(a, a.dice.among({Op::Add, Op::Sub}), {value_of(a, sum), padded(a, term)}));
  };
  write_any_loop(a, track, [&] {
    a.function_scope([&] { write_statements(a, a.dice.between(1, 3)); }, add_term);
  });
  a.offer(value_of(a, sum));
}

void write_loop(Author& a) {
  Track* const track = a.dice.percent(60) ? free_track(a) : nullptr;
  with_variables(a, [&](const std::function<void()>& body) { write_any_loop(a, track, body); });
}

void write_product_loop(Author& a) {
  const DType dtype = factor_type(a);
  const bool is_usual = a.tracks[1].tile.extent.size > 1 && !a.tracks[2].tile.is_named() &&
                        is_fair(a, a.tracks[1].tile, a.tracks[2].tile) && a.dice.percent(80);
  const Side rows = is_usual ? a.tracks[1].tile : fixed_side(a, {});
  const Side cols = is_usual ? a.tracks[2].tile : fixed_side(a, rows);
  Track* const track = free_track(a);
  const Variable sum = declare(
      a, full(a, constant(a, accumulator_of(dtype), a.dice.among({0, 0, 0, 1})), rows, cols),
      false);
  Value model = sum.model;
  model.bounds = {1, 1, true, false};
  write_any_loop(a, track, [&] {
    // What every trip stored would be overwritten.
    if (!a.suits_reverse_mode) {
      if (a.dice.percent(35)) a.part([&] { write_product(a); });
      write_statements(a, a.dice.among({0, 0, 1, 2}));
    }
    const Value start = a.inline_value(model, sum.model.name, [=](Trace& t) {
      return record::get(t.variables[sum.slot], t.site);
    });
    const bool walks =
        track != nullptr && is_fair(a, rows, track->tile) && is_fair(a, track->tile, cols);
    model = product(a, dtype, start, walks ? std::optional{track->tile} : std::nullopt);
    assign(a, sum, model);
  });
  model.bounds.magnitude *= 2 * kMostTrips;
  a.offer(a.define(model, sum.model.name,
                   [=](Trace& t) { return record::get(t.variables[sum.slot], t.site); }));
}

void write_branch(Author& a) {
  const Value holds = condition(a);
  const bool has_two_arms = a.dice.percent(50);
  with_variables(a, [&](const std::function<void()>& body) {
    when(a, holds, body, has_two_arms ? body : nullptr);
  });
}

void write_assignment(Author& a) {
  if (a.variables.empty()) return write_binary(a);
  const Variable variable = a.dice.among(a.variables);
  if (a.dice.percent(60)) update(a, variable);
  a.offer(value_of(a, variable));
}

}  // namespace pto::fuzz
