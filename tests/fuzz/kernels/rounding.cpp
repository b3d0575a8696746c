// Statements whose results show any change in how a product or a quotient is rounded: differences
// that must cancel, quotients that must be whole, and exponentials of such differences.
#include <cmath>
#include <numbers>
#include <utility>

#include "tests/fuzz/kernels/statements.hpp"

namespace pto::fuzz {
namespace {

Value rough_scalar(Author& a, DType dtype, double number) {
  Value scalar = a.dice.percent(50) || a.free_parameters() < 8 ? constant(a, dtype, number)
                                                               : scalar_parameter(a, dtype, number);
  scalar.bounds = {.has_signed_zeros = true};
  return scalar;
}

/// Positive, and with all its digits in use.
double any_rate(Author& a) {
  return a.dice.percent(20) ? std::numbers::log2e
                            : 1 / std::sqrt(a.dice.among({3, 72, 80, 96, 128, 192}));
}

/// Such that its product with a rate is finite.
double any_scale(Author& a, DType dtype) {
  if (dtype == DType::FP16) return a.dice.among({1.0, -30.0, 1e4, -1e4, 1e-4});
  return a.dice.among({1.0, -30.0, 1e4, 1e9, -1e9, 1e30, -1e30, 1e-20, 1e-38});
}

/// A tile that is valid everywhere, with the shape of `like`.
Value rough_tile(Author& a, DType dtype, const Value& like, Contents contents, double scale) {
  const Value x = load_scaled(a, dtype, like.rows, like.cols, contents, scale);
  return fillpad(a, x, rough_scalar(a, dtype, scale));
}

Value usual_shape(Author& a) {
  const Side cols = a.tracks[2].tile;
  return {.rows = is_fair(a, a.tracks[1].tile, cols) ? a.tracks[1].tile : Side{}, .cols = cols};
}

Value negated(Author& a, const Value& x) { return apply(a, Op::Neg, {x}); }

/// `x`, by a way that hides from the compiler that it is `x`.
Value disguised(Author& a, const Value& x) {
  const Int way = a.dice.between(0, 6);
  if (way == 0) return negated(a, negated(a, x));
  if (way == 1) return apply(a, Op::Max, x, -kInfinity);
  if (way == 2) return apply(a, Op::Select, {condition(a), x, negated(a, negated(a, x))});
  if (way == 3 && !x.is_scalar) return transpose(a, transpose(a, x));
  if (way == 6) return x;
  const Variable variable = declare(a, x, false);
  const auto held = [&] {
    return a.inline_value(x, variable.model.name, [=](Trace& t) {
      return record::get(t.variables[variable.slot], t.site);
    });
  };
  const auto renew = [&] { assign(a, variable, apply(a, Op::Max, {held(), x})); };
  if (way == 4)
    when(a, condition(a), renew);
  else
    write_any_loop(a, nullptr, renew);
  return held();
}

Value difference(Author& a, const Value& x, const Value& y) {
  const Int way = a.dice.between(0, 4);
  if (way == 0) return apply(a, Op::Add, {x, negated(a, y)});
  if (way == 1) return apply(a, Op::Add, {negated(a, y), x});
  return way == 2 ? negated(a, apply(a, Op::Sub, {y, x})) : apply(a, Op::Sub, {x, y});
}

/// A number near `number` that a whole tile, a row or a column of `like` shares.
Value shared_number(Author& a, DType dtype, Value like, double number) {
  if (a.dice.percent(60)) return rough_scalar(a, dtype, number);
  const Axis axis = any_axis(a);
  const Side side = std::exchange(like.side(axis), {});
  return expand(a, rough_tile(a, dtype, like, Contents::Rough, number), axis, side);
}

/// What jumps when `x` moves off a whole number by an ulp.
Value discrete(Author& a, const Value& x, const Value& whole) {
  const Int way = a.dice.between(0, 6);
  if (way == 0) return apply(a, Op::Floor, {x});
  if (way == 1) return apply(a, Op::Rint, {apply(a, Op::Add, x, 0.5)});
  if (way == 2) return cast(a, x, a.dice.among({DType::INT32, DType::INT64, DType::INT8}));
  if (way == 3) return apply(a, Op::Rem, x, 1);
  if (way == 4) return apply(a, Op::Floor, {reduce(a, Op::Max, any_axis(a), x)});
  return apply(a, a.dice.among({Op::Eq, Op::Ne, Op::Lt, Op::Le, Op::Gt, Op::Ge}), {x, whole});
}

/// The exponentials of `x` less `top`, at a `rate`. Where the two are equal it must be one.
Value decayed(Author& a, Op exponential, const Value& x, const Value& top, const Value& rate) {
  const auto scaled = [&](const Value& y) { return apply(a, Op::Mul, {y, rate}); };
  const auto spread = [&](const Value& y) {
    return y.cols == x.cols ? y : expand(a, y, Axis::Cols, x.cols);
  };
  const Int way = a.dice.between(0, 4);
  if (way == 0) return apply(a, exponential, {scaled(difference(a, x, spread(top)))});
  const Value peak = way == 1 ? scaled(spread(top)) : spread(scaled(top));
  return apply(a, exponential, {difference(a, scaled(x), peak)});
}

}  // namespace

void write_rough_load(Author& a) {
  const DType dtype = float_type(a);
  const Value like = usual_shape(a);
  a.offer(load_scaled(a, dtype, like.rows, like.cols, Contents::Rough, any_scale(a, dtype)));
}

// Only some devices round this once, so it is kept exact.
void write_fused_sum(Author& a) {
  const Value given = any_tile(a);
  const Value x = tame(a, cast(a, given, is_float(given.dtype) ? given.dtype : float_type(a)));
  const Value y = tame(a, partner(a, x));
  a.offer(apply(a, Op::Fma, {x, y, tame(a, partner(a, x))}));
}

void write_cancellation(Author& a) {
  const DType dtype = float_type(a);
  const Value like = usual_shape(a);
  const Value x = rough_tile(a, dtype, like, Contents::Rough, any_scale(a, dtype));
  const Value rate = a.dice.percent(70) ? shared_number(a, dtype, like, any_rate(a))
                                        : rough_tile(a, dtype, like, Contents::Rough, 1);
  const Axis axis = any_axis(a);
  const Value twin = a.dice.percent(25) ? expand(a, reduce(a, Op::Max, axis, x), axis,
                                                 axis == Axis::Rows ? x.rows : x.cols)
                                        : disguised(a, x);
  const Value product = apply(a, Op::Mul, {x, rate});
  if (a.dice.percent(15))
    return a.offer(apply(a, Op::Add, {apply(a, Op::Mul, {negated(a, twin), rate}), product}));
  a.offer(difference(a, product, disguised(a, apply(a, Op::Mul, {rate, twin}))));
}

void write_whole_quotient(Author& a) {
  const DType dtype = float_type(a);
  const Value like = usual_shape(a);
  const double unit = a.dice.percent(70) ? static_cast<double>(a.dice.between(3, 127))
                                         : any_scale(a, dtype) * any_rate(a);
  const Value divisor = shared_number(a, dtype, like, unit);
  const Value whole = rough_tile(a, dtype, like, Contents::Multiples, 1);
  Value dividend = divisor.is_scalar && a.dice.percent(50)
                       ? rough_tile(a, dtype, like, Contents::Multiples, unit)
                       : apply(a, Op::Mul, {whole, divisor});
  // An exponential among its factors lets a quotient err, but only if nothing discrete follows.
  // These are all exactly one.
  const bool has_exponential = a.dice.percent(40);
  if (has_exponential) {
    const Value zeros = apply(a, Op::Sub, {whole, disguised(a, whole)});
    dividend = apply(a, Op::Mul, {dividend, apply(a, a.dice.among({Op::Exp, Op::Exp2}), {zeros})});
  }
  const Value quotient = disguised(a, apply(a, Op::Div, {dividend, divisor}));
  a.offer(has_exponential || a.dice.percent(80) ? discrete(a, quotient, whole) : quotient);
}

void write_online_softmax(Author& a) {
  const DType dtype = float_type(a) == DType::FP64 ? DType::FP64 : DType::FP32;
  const Op exponential = a.dice.percent(75) ? Op::Exp : Op::Exp2;
  const Value rate = rough_scalar(a, dtype, any_rate(a));
  Track* const track = a.dice.percent(75) ? free_track(a) : nullptr;
  Value like = usual_shape(a);
  if (track != nullptr) like.cols = track->tile;
  if (track == &a.tracks[1] || !is_fair(a, like.rows, like.cols)) like.rows = {};

  const auto column = [&](double number) {
    return declare(a, full(a, constant(a, dtype, number), like.rows, {}), true);
  };
  const auto current = [&](const Variable& variable) { return value_of(a, variable); };
  const Variable most = column(-kInfinity);
  const Variable total = column(0);
  const Variable weighted = column(0);
  write_any_loop(a, track, [&] {
    const Value x = rough_tile(a, dtype, like, Contents::Rough, any_scale(a, dtype));
    const Value top = apply(a, Op::Max, {current(most), reduce(a, Op::Max, Axis::Cols, x)});
    const Value kept = decayed(a, exponential, current(most), top, rate);
    const Value e = decayed(a, exponential, x, top, rate);
    const auto add = [&](const Variable& sum, const Value& terms) {
      assign(
          a, sum,
          apply(a, Op::Add,
                {apply(a, Op::Mul, {current(sum), kept}), reduce(a, Op::Add, Axis::Cols, terms)}));
    };
    add(total, e);
    add(weighted, apply(a, Op::Mul, {e, rough_tile(a, dtype, like, Contents::Rough, 1)}));
    assign(a, most, top);
  });

  // On ref the total of any elements is finite and at least one, so a relative bound holds it.
  const double error = dtype == DType::FP64 ? 1e-12 : 5e-5;
  observe(a, current(total), Tolerance{error});
  if (a.dice.percent(50))
    observe(a, apply(a, Op::Div, {current(weighted), current(total)}), Tolerance{error, 4 * error});
}

}  // namespace pto::fuzz
