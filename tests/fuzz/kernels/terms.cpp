#include "tests/fuzz/kernels/terms.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "tests/fuzz/kernels/statements.hpp"

namespace pto::fuzz {
namespace {

constexpr double kQuarter = 0.25;

Bounds bounds_after(Op op, const std::vector<Value>& operands) {
  const Bounds& x = operands[op == Op::Select ? 1 : 0].bounds;
  const Bounds& y = operands.back().bounds;
  Bounds result = either(x, y);
  if (op == Op::Add || op == Op::Sub) result.magnitude = x.magnitude + y.magnitude;
  if (op == Op::Mul)
    result = {x.magnitude * y.magnitude, x.grain * y.grain, result.is_finite,
              result.has_signed_zeros};
  if (op == Op::Floor || op == Op::Rint)
    result = {x.magnitude + 1, 1, x.is_finite, x.has_signed_zeros};
  if (op == Op::Rem) result.is_finite = false;
  if (op == Op::Sqrt || op == Op::Div || op == Op::Fma || std::isnan(result.magnitude))
    result = {.has_signed_zeros = result.has_signed_zeros};
  if (op == Op::Fma) result.has_signed_zeros &= operands[1].bounds.has_signed_zeros;
  return result;
}

/// Rounding never leaves the grain, but may round up, or overflow.
Bounds rounded_to(DType dtype, Bounds bounds) {
  if (!is_float(dtype)) return bounds_of_integers(dtype);
  if (bounds.magnitude > 128) bounds.magnitude *= 1.01;
  bounds.is_finite &= bounds.magnitude < 6e4;
  return bounds;
}

std::string spelled(Op op, const std::vector<Value>& x) {
  constexpr std::pair<Op, const char*> kOperators[] = {
      {Op::Add, "+"}, {Op::Sub, "-"}, {Op::Mul, "*"}, {Op::Div, "/"}, {Op::Rem, "%"},
      {Op::And, "&"}, {Op::Or, "|"},  {Op::Xor, "^"}, {Op::Eq, "=="}, {Op::Ne, "!="},
      {Op::Lt, "<"},  {Op::Le, "<="}, {Op::Gt, ">"},  {Op::Ge, ">="}};
  for (const auto& [code, symbol] : kOperators)
    if (code == op) return fmt::format("{} {} {}", x[0].name, symbol, x[1].name);
  std::string text = op == Op::Not ? "not_" : info(op).name;
  for (const char* separator = "("; const Value& operand : x)
    text += std::exchange(separator, ", ") + operand.name;
  return text + ")";
}

Value clamped(Author& a, const Value& x, double magnitude) {
  Value result = apply(a, Op::Min, apply(a, Op::Max, x, -magnitude), magnitude);
  if (result.bounds.grain < kQuarter) result = apply(a, Op::Rint, {result});
  result.bounds.magnitude = magnitude;
  return result;
}

Value without_nan(Author& a, const Value& x) {
  return apply(a, Op::Select, {apply(a, Op::Ne, {x, x}), constant(a, x.dtype, 1), x});
}

}  // namespace

DType any_type(Author& a) {
  if (a.is_smooth()) return a.dice.percent(3) ? DType::INT32 : a.dice.among(a.favourite_types);
  if (a.dice.percent(80)) return a.dice.among(a.favourite_types);
  return static_cast<DType>(
      a.dice.between(a.abilities.has_fp64 ? 0 : 1, static_cast<Int>(DType::Bool)));
}

DType float_type(Author& a) {
  const DType dtype = any_type(a);
  return is_float(dtype) ? dtype : (a.is_smooth() ? a.favourite_types[0] : DType::FP32);
}

DType accumulator_of(DType dtype) {
  if (detail::is_half(dtype)) return DType::FP32;
  return detail::bytes_of(dtype) == 1 ? DType::INT32 : dtype;
}

Axis any_axis(Author& a) { return a.dice.percent(70) ? Axis::Cols : Axis::Rows; }
const char* prefix_of(Axis axis) { return axis == Axis::Cols ? "row" : "col"; }

bool is_fair(const Author& a, const Side& rows, const Side& cols) {
  if (rows.is_named() || cols.is_named())
    return rows.length * cols.length <=
           std::max({a.abilities.largest_tile, 2 * rows.length, 2 * cols.length});
  return rows.length * cols.length <= a.abilities.largest_tile;
}

Side any_side(Author& a, const Side& other) {
  const Side side =
      a.tracks[a.dice.percent(8) ? 0 : a.dice.between(1, std::ssize(a.sketch.dims))].tile;
  return is_fair(a, side, other) ? side : Side{};
}

Bounds bounds_of_integers(DType dtype) {
  return {dtype == DType::Bool ? 1 : std::ldexp(1, 8 * detail::bytes_of(dtype)), 1, true, true};
}

Bounds either(const Bounds& x, const Bounds& y) {
  return {std::max(x.magnitude, y.magnitude), std::min(x.grain, y.grain),
          x.is_finite && y.is_finite, x.has_signed_zeros && y.has_signed_zeros};
}

Value constant(Author& a, DType dtype, double number) {
  const bool is_finite = std::isfinite(number);
  const Bounds bounds{is_finite ? std::abs(number) : 0, number == std::floor(number) ? 1 : kQuarter,
                      is_finite, true};
  const auto literal =
      is_float(dtype) ? detail::Literal{number} : detail::Literal{static_cast<Int>(number)};
  return a.inline_value({.dtype = dtype, .bounds = bounds, .is_scalar = true},
                        fmt::format("{}", number),
                        [=](Trace& t) { return record::constant(literal, dtype, t.site); });
}

Value any_constant(Author& a, DType dtype) {
  if (dtype == DType::Bool) return constant(a, dtype, a.dice.among({0, 1}));
  if (dtype == DType::UINT8) return constant(a, dtype, a.dice.among({0, 1, 2, 3, 7, 8, 128, 255}));
  if (!is_float(dtype))
    return constant(a, dtype, a.dice.among({0, 1, -1, 2, 3, 4, -5, 8, 31, 32, 64, -128}));
  if (a.is_smooth() && a.dice.percent(3)) return constant(a, dtype, -kInfinity);
  if (!a.is_smooth() && a.dice.percent(12))
    return constant(a, dtype,
                    a.dice.among({-0.0, kInfinity, -kInfinity, -kInfinity, std::nan("")}));
  return constant(a, dtype, a.dice.among({0.0, 0.0, 1.0, -1.0, 2.0, 0.5, 3.0, -2.25}));
}

Value index_between(Author& a, Int low, Int high) {
  const Int number = a.dice.between(low, high);
  const Int way = a.dice.between(0, 9);
  if (way < 4 || a.free_parameters() < 8)
    return constant(a, DType::INT64, static_cast<double>(number));
  if (way < 8) return scalar_parameter(a, DType::INT64, number);
  const Value computed = apply(a, Op::Max, any_scalar(a, DType::INT64), static_cast<double>(low));
  return apply(a, Op::Min, computed, static_cast<double>(high));
}

Value full(Author& a, const Value& scalar, const Side& rows, const Side& cols) {
  const Value model{.dtype = scalar.dtype, .rows = rows, .cols = cols, .bounds = scalar.bounds};
  return a.define(
      model, fmt::format("full<{}, {}>({})", model.shape(), name_of(model.dtype), scalar.name),
      [=](Trace& t) {
        const ValueId column = record::broadcast(t[scalar], Axis::Rows, rows.extent, t.site);
        return record::broadcast(column, Axis::Cols, cols.extent, t.site);
      });
}

Value iota(Author& a, Axis axis, const Side& rows, const Side& cols) {
  const Value model{.dtype = DType::INT32,
                    .rows = rows,
                    .cols = cols,
                    .bounds = bounds_of_integers(DType::INT32)};
  return a.define(model,
                  fmt::format("{}_index<{}>()", axis == Axis::Rows ? "row" : "col", model.shape()),
                  [=](Trace& t) { return record::iota(axis, rows.extent, cols.extent, t.site); });
}

Value apply(Author& a, Op op, std::vector<Value> operands) {
  Value model = operands[0];
  for (Value& operand : std::span{operands}.subspan(1)) {
    if (operand.is_scalar) continue;
    if (model.is_scalar) model = operand;
    operand = agreeing(a, operand, model);
    model.valid_rows = std::max(model.valid_rows, operand.valid_rows);
    model.valid_cols = std::max(model.valid_cols, operand.valid_cols);
  }
  const DType dtype = operands.back().dtype;
  model.dtype = info(op).yields == detail::Yields::Boolean ? DType::Bool : dtype;
  model.bounds = rounded_to(model.dtype, bounds_after(op, operands));
  return a.define(model, spelled(op, operands), [=, x = operands](Trace& t) {
    if (x.size() == 1) return record::elementwise(op, dtype, {t[x[0]]}, t.site);
    if (x.size() == 2) return record::elementwise(op, dtype, {t[x[0]], t[x[1]]}, t.site);
    return record::elementwise(op, dtype, {t[x[0]], t[x[1]], t[x[2]]}, t.site);
  });
}

Value apply(Author& a, Op op, const Value& x, double number) {
  return apply(a, op, {x, constant(a, x.dtype, number)});
}

Value cast(Author& a, const Value& x, DType dtype) {
  if (x.dtype == dtype) return x;
  Value model = x;
  model.dtype = dtype;
  model.bounds = rounded_to(dtype, x.bounds);
  return a.define(model, fmt::format("cast<{}>({})", name_of(dtype), x.name),
                  [=](Trace& t) { return record::elementwise(Op::Cast, dtype, {t[x]}, t.site); });
}

Value reduce(Author& a, Op combiner, Axis axis, const Value& x) {
  const bool accumulates = combiner == Op::Add || combiner == Op::Mul;
  Value model = x;
  if (accumulates) model.dtype = accumulator_of(x.dtype);
  if (combiner == Op::Add)
    model.bounds.magnitude *= static_cast<double>(model.side(axis).length + 1);
  if (combiner == Op::Mul) model.bounds = {};
  model.bounds.is_finite &= accumulates;
  model.bounds.has_signed_zeros = false;
  model.bounds = rounded_to(model.dtype, model.bounds);
  model.side(axis) = {};
  model.valid(axis) = kOne;
  const std::string verb =
      accumulates ? (combiner == Op::Add ? "sum" : "prod") : std::string{info(combiner).name, 3};
  return a.define(model, fmt::format("{}_{}({})", prefix_of(axis), verb, x.name), [=](Trace& t) {
    const ValueId terms = record::elementwise(Op::Cast, model.dtype, {t[x]}, t.site);
    return record::reduce(combiner, axis, terms, {}, t.site);
  });
}

Value total_of(Author& a, const Value& x) {
  const Value tile = x.is_scalar ? full(a, x, {}, {}) : x;
  const Value terms = is_float(x.dtype) ? tile : cast(a, tile, float_type(a));
  return padded(a, reduce(a, Op::Add, Axis::Rows, reduce(a, Op::Add, Axis::Cols, terms)));
}

Value item(Author& a, const Value& x) {
  return a.define({.dtype = x.dtype, .bounds = x.bounds, .is_scalar = true}, "item(" + x.name + ")",
                  [=](Trace& t) { return record::item(t[x], t.site); });
}

Value expand(Author& a, Value vector, Axis axis, const Side& side) {
  Value model = vector;
  model.side(axis) = side;
  model.valid(axis) = vector.valid(axis) <= kOne ? kUnbounded : a.new_label();
  return a.define(
      model, fmt::format("{}_expand<{}>({})", prefix_of(axis), side.text(), vector.name),
      [=](Trace& t) { return record::broadcast(t[vector], axis, side.extent, t.site); });
}

Value fillpad(Author& a, const Value& x, const Value& fill) {
  const Value model{
      .dtype = x.dtype, .rows = x.rows, .cols = x.cols, .bounds = either(x.bounds, fill.bounds)};
  return a.define(model, fmt::format("fillpad({}, {})", x.name, fill.name),
                  [=](Trace& t) { return record::fillpad(t[x], t[fill], t.site); });
}

Value padded(Author& a, const Value& x) {
  if (x.valid_rows == kUnbounded && x.valid_cols == kUnbounded) return x;
  return fillpad(a, x, constant(a, x.dtype, a.dice.among({0, 1})));
}

Value transpose(Author& a, const Value& x) {
  return a.define({x.dtype, x.cols, x.rows, x.valid_cols, x.valid_rows, x.bounds},
                  "transpose(" + x.name + ")",
                  [=](Trace& t) { return record::transpose(t[x], t.site); });
}

Value frozen(Author& a, const Value& x) {
  return a.define(x, "ad::constant(" + x.name + ")",
                  [=](Trace& t) { return record::freeze(t[x], t.site); });
}

Value agreeing(Author& a, const Value& x, const Value& model) {
  const auto agree = [](int left, int right) {
    return left == right || std::min(left, right) == kUnbounded;
  };
  if ((agree(x.valid_rows, model.valid_rows) && agree(x.valid_cols, model.valid_cols)) ||
      (a.dice.percent(2) && !a.is_smooth()))
    return x;
  Value whole = padded(a, x);
  if (a.dice.percent(75) || model.slot < 0) return whole;
  // These regions are equal too, but only a launch can tell.
  Value narrowed = whole;
  narrowed.valid_rows = model.valid_rows == kUnbounded ? a.new_label() : model.valid_rows;
  narrowed.valid_cols = model.valid_cols == kUnbounded ? a.new_label() : model.valid_cols;
  return a.define(
      narrowed,
      fmt::format("set_validshape({0}, valid_rows({1}), valid_cols({1}))", whole.name, model.name),
      [=](Trace& t) {
        return compose::set_valid(t[whole], compose::valid_count(t[model], Axis::Rows, t.site),
                                  compose::valid_count(t[model], Axis::Cols, t.site), t.site);
      });
}

Value tame(Author& a, const Value& x, double magnitude) {
  if (a.is_smooth()) return x;
  if (!is_float(x.dtype) || (x.bounds.magnitude <= magnitude && x.bounds.grain >= kQuarter))
    return x;
  // A remainder keeps more of a large sum's digits than a clamp does.
  if (x.bounds.magnitude < 0x1p24 && x.bounds.grain >= kQuarter && a.dice.percent(25)) {
    Value remainder = apply(a, Op::Rem, x, magnitude);
    remainder.bounds = {magnitude, kQuarter, x.bounds.is_finite, x.bounds.has_signed_zeros};
    return remainder;
  }
  return clamped(a, x, magnitude);
}

Value tame_and_finite(Author& a, const Value& x, double magnitude) {
  if (x.bounds.is_finite || a.is_smooth()) return tame(a, x, magnitude);
  Value result = clamped(a, without_nan(a, x), magnitude);
  result.bounds.is_finite = true;
  return result;
}

Value summable(Author& a, const Value& x, Int count) {
  return x.bounds.magnitude * static_cast<double>(count) < 0x1p24 * x.bounds.grain ? x : tame(a, x);
}

Value with_defined_bits(Author& a, const Value& x) {
  if (!is_float(x.dtype)) return x;
  const Value number = x.bounds.is_finite ? x : without_nan(a, x);
  return x.bounds.has_signed_zeros ? number : apply(a, Op::Add, number, 0);
}

Value any_tile(Author& a, const Author::Filter& filter) {
  const auto earlier =
      a.pick([&](const Value& x) { return !x.is_scalar && (!filter || filter(x)); });
  if (earlier && a.dice.percent(90)) return *earlier;
  const Side cols = a.dice.percent(60) ? a.tracks[2].tile : any_side(a, {});
  const Side rows = a.dice.percent(70) ? a.tracks[1].tile : any_side(a, cols);
  const DType dtype = any_type(a);
  return load_input(a, dtype, is_fair(a, rows, cols) ? rows : Side{}, cols);
}

Value float_tile(Author& a) {
  const Value x = any_tile(a, [](const Value& earlier) { return is_float(earlier.dtype); });
  return is_float(x.dtype) ? x : cast(a, x, float_type(a));
}

Value tile_of(Author& a, DType dtype, const Side& rows, const Side& cols) {
  const auto earlier =
      a.pick([&](const Value& x) { return x.has_shape_of({.rows = rows, .cols = cols}); });
  return earlier && a.dice.percent(70) ? cast(a, *earlier, dtype)
                                       : load_input(a, dtype, rows, cols);
}

Value any_scalar(Author& a, DType dtype) {
  const auto earlier = a.pick([](const Value& x) { return x.is_scalar; });
  if (earlier && a.dice.percent(70)) return cast(a, *earlier, dtype);
  if (a.free_parameters() < 8) return any_constant(a, dtype);
  return scalar_parameter(a, dtype,
                          a.dice.between(dtype == DType::Bool || dtype == DType::UINT8 ? 0 : -2,
                                         dtype == DType::Bool ? 1 : 5));
}

Value condition(Author& a) {
  const Value number = any_scalar(a, DType::INT64);
  return a.dice.percent(50)
             ? apply(a, Op::Eq, apply(a, Op::And, number, 1), a.dice.among({0, 1}))
             : apply(a, a.dice.among({Op::Lt, Op::Ge, Op::Ne}), number, a.dice.among({0, 1, 2, 4}));
}

Value partner(Author& a, const Value& x) {
  const Int way = a.dice.between(0, 9);
  if (way < 2) return any_constant(a, x.dtype);
  if (way < 3 || x.is_scalar) return any_scalar(a, x.dtype);
  if (way < 7) return tile_of(a, x.dtype, x.rows, x.cols);
  const Axis axis = any_axis(a);
  Value vector = x;
  const Side side = std::exchange(vector.side(axis), {});
  vector = way < 8 ? reduce(a, Op::Max, axis, x) : tile_of(a, x.dtype, vector.rows, vector.cols);
  return expand(a, vector, axis, side);
}

Value indices(Author& a, const Side& rows, const Side& cols, Int count) {
  const DType dtype = a.dice.among({DType::INT32, DType::INT64});
  const Value noise = tile_of(a, dtype, rows, cols);
  const Value steps = cast(a, iota(a, cols.is_one() ? Axis::Rows : Axis::Cols, rows, cols), dtype);
  const Value mixed =
      apply(a, Op::Add, {apply(a, Op::Mul, noise, a.dice.among({0, 1, 37})), steps});
  const Value index = apply(a, Op::Rem, apply(a, Op::And, mixed, 0xffffff),
                            static_cast<double>(std::max<Int>(count, 1)));
  return count < 128 && a.dice.percent(20)
             ? cast(a, index, a.dice.among({DType::INT8, DType::UINT8}))
             : index;
}

}  // namespace pto::fuzz
