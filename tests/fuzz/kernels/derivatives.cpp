// Statements that take derivatives inside a kernel, or give a function a rule of its own.
#include <algorithm>

#include <fmt/ranges.h>

#include "tests/fuzz/kernels/access.hpp"

namespace pto::fuzz {
namespace {

using Values = std::vector<Value>;

std::string names_of(const Values& values) {
  std::vector<std::string> names;
  for (const Value& value : values) names.push_back(value.name);
  return fmt::format("{}", fmt::join(names, ", "));
}

std::string bundled(const Values& values) {
  return values.size() == 1 ? values[0].name : "std::tuple{" + names_of(values) + "}";
}

std::vector<ValueId> ids_of(const Trace& t, const Values& values) {
  std::vector<ValueId> ids;
  for (const Value& value : values) ids.push_back(t[value]);
  return ids;
}

Values followed_by(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Values reserve_like(Author& a, Values models) {
  for (Value& model : models) model = a.reserve(model, "v");
  return models;
}

/// Adds the line that opens the region of `op`, and returns its parameters.
Values open_region(Author& a, Op op, const std::string& text, const Values& operands,
                   const Values& models) {
  const Values parameters = reserve_like(a, models);
  a.add_line(fmt::format("{} [&]({}) {{", text, names_of(parameters)), [=](Trace& t) {
    std::vector<ValueId> ids(parameters.size());
    record::open_derivative(op, ids_of(t, operands), ids, t.site);
    for (std::size_t k = 0; k < ids.size(); ++k) t.values[parameters[k].slot] = ids[k];
  });
  return parameters;
}

/// Adds the line that closes it, and returns its results.
Values close_region(Author& a, const Values& outputs, const Values& cotangents,
                    const Values& models) {
  const Values results = reserve_like(a, models);
  const std::string seed = cotangents.empty() ? "" : ", " + bundled(cotangents);
  a.add_line(
      fmt::format("return {}; }}{});  // gives {}", bundled(outputs), seed, names_of(results)),
      [=](Trace& t) {
        std::vector<ValueId> ids(results.size());
        record::close_derivative(ids_of(t, outputs), ids_of(t, cotangents), ids, t.site);
        for (std::size_t k = 0; k < ids.size(); ++k) t.values[results[k].slot] = ids[k];
      });
  return results;
}

Value noise_like(Author& a, const Value& x) {
  return padded(a, load_input(a, x.dtype, x.rows, x.cols, true));
}

Value ones_like(Author& a, const Value& x) {
  const Value one = constant(a, x.dtype, 1);
  return a.define(x, fmt::format("expands({}, 1)", x.name),
                  [=](Trace& t) { return compose::spread(t[x], t[one], t.site); });
}

/// A function's results, and then its tangents or its gradients.
struct Derived {
  Values results, derivatives;
};

/// A Vjp's cotangents are ones. The results are weighted, so that an error shows in their sum.
Derived differentiate(Author& a, Op mode, const Values& inputs, const Values& directions) {
  const bool is_forward = mode == Op::Jvp;
  const Values parameters =
      open_region(a, mode,
                  is_forward ? fmt::format("ad::jvp({}, {},", bundled(inputs), bundled(directions))
                             : fmt::format("ad::vjp({},", bundled(inputs)),
                  is_forward ? followed_by(inputs, directions) : inputs, inputs);
  const bool did_suit = std::exchange(a.suits_reverse_mode, a.suits_reverse_mode || !is_forward);
  Values outputs, cotangents;
  ++a.order;
  a.function_scope(
      [&] {
        for (const Value& parameter : parameters) a.offer(parameter, false);
        write_statements(a, a.dice.between(1, 4));
      },
      [&](Values unused) {
        std::erase_if(unused, [](const Value& y) { return y.is_scalar || !is_float(y.dtype); });
        if (unused.empty()) unused.push_back(float_tile(a));
        for (const Value& y : unused) {
          outputs.push_back(a.dice.percent(75) ? apply(a, Op::Mul, {y, noise_like(a, y)}) : y);
          if (!is_forward) cotangents.push_back(ones_like(a, outputs.back()));
        }
      });
  --a.order;
  a.suits_reverse_mode = did_suit;
  const Values all =
      close_region(a, outputs, cotangents, followed_by(outputs, is_forward ? outputs : inputs));
  const auto middle = all.begin() + std::ssize(outputs);
  return {{all.begin(), middle}, {middle, all.end()}};
}

void add_to_probe(Author& a, const Probe& probe, int element, const Values& tiles) {
  const Access access{probe.totals, false, {constant(a, DType::INT64, element)}};
  for (const Value& tile : tiles)
    store(a, {Op::AtomicTile}, cast(a, total_of(a, tile), a.sketch.parameters[probe.totals].dtype),
          access);
}

}  // namespace

void write_derivative(Author& a) {
  constexpr int kHighestOrder = 3;
  if (a.order == kHighestOrder) return write_smooth_function(a);
  const Op mode = a.dice.among({Op::Jvp, Op::Vjp});
  Values inputs, directions;
  for (Int count = a.dice.among({1, 1, 2}); count > 0; --count) {
    inputs.push_back(float_tile(a));
    directions.push_back(noise_like(a, inputs.back()));
  }
  // In a loop, a step would also reach the inputs of the next trip.
  const bool is_probed = a.abilities.purpose == Purpose::ExactDerivatives && a.may_store &&
                         a.depth() == (a.has_grid ? 2 : 1);
  Probe probe{};
  if (is_probed) {
    const Value step = scalar_parameter(a, DType::FP64, Probe::kStart);
    probe.step = static_cast<int>(a.sketch.parameters.size()) - 1;
    probe.totals = a.add_parameter({.role = Role::InOut,
                                    .dtype = DType::FP64,
                                    .shape = {Side::fixed(2)},
                                    .contents = Contents::Multiples,
                                    .scale = 0});
    a.sketch.probes.push_back(probe);
    for (std::size_t k = 0; k < inputs.size(); ++k)
      inputs[k] = apply(a, Op::Add, {inputs[k], apply(a, Op::Mul, {directions[k], step})});
  }

  const Derived derived = differentiate(a, mode, inputs, directions);
  for (const Value& derivative : derived.derivatives) a.offer(derivative);
  if (!is_probed) return;
  Values slopes = derived.derivatives;
  for (std::size_t k = 0; k < slopes.size() && mode == Op::Vjp; ++k)
    slopes[k] = apply(a, Op::Mul, {slopes[k], directions[k]});
  add_to_probe(a, probe, 0, derived.results);
  add_to_probe(a, probe, 1, slopes);
}

/// The rule is the true one, of sin(x) y or its sum. The function itself sees only constants.
void write_rule(Author& a) {
  const Value x = float_tile(a);
  const Value y = agreeing(a, tile_of(a, x.dtype, x.rows, x.cols), x);
  const std::optional<Axis> axis = a.dice.percent(40) ? std::optional{any_axis(a)} : std::nullopt;
  const auto finish = [&](const Value& z) { return axis ? reduce(a, Op::Add, *axis, z) : z; };
  const auto times = [&](const Value& u, const Value& v) { return apply(a, Op::Mul, {u, v}); };

  const Value sine = apply(a, Op::Sin, {frozen(a, x)});
  const Value value = finish(times(sine, frozen(a, y)));
  const Values tangents =
      open_region(a, Op::WithJvp, fmt::format("ad::with_jvp({}, {},", value.name, bundled({x, y})),
                  {value, x, y}, {x, y});
  Value tangent;
  a.scope([&] {
    tangent = finish(apply(a, Op::Add,
                           {times(times(tangents[0], apply(a, Op::Cos, {x})), y),
                            times(apply(a, Op::Sin, {x}), tangents[1])}));
  });
  a.offer(close_region(a, {tangent}, {}, {value})[0]);
}

}  // namespace pto::fuzz
