// Statements that compute. Whatever a device may round in its own way is stored at once, with a
// tolerance, and never used again.
#include <cmath>

#include "tests/fuzz/kernels/statements.hpp"

namespace pto::fuzz {
namespace {

constexpr const char* kModes[] = {"none", "rint", "round", "floor", "ceil", "trunc", "odd"};

Tolerance ulps(DType dtype, double count) {
  constexpr double kLeast[] = {0x1p-1074, 0x1p-149, 0x1p-24, 0x1p-133};
  if (detail::is_half(dtype)) count = 1;
  return {count * epsilon_of(dtype), count * kLeast[static_cast<int>(dtype)]};
}

Value any_value(Author& a) { return a.dice.percent(88) ? any_tile(a) : any_scalar(a, any_type(a)); }

Value any_float(Author& a) {
  const Value x = any_value(a);
  return is_float(x.dtype) ? x : cast(a, x, float_type(a));
}

Op operation_for(Author& a, DType dtype, std::initializer_list<Op> choices) {
  for (;;)
    if (const Op op = a.dice.among(choices); accepts(op, dtype)) return op;
}

Value comparison(Author& a, const Value& x) {
  const Op op = operation_for(a, x.dtype, {Op::Eq, Op::Ne, Op::Lt, Op::Le, Op::Gt, Op::Ge});
  return apply(a, op, {x, partner(a, x)});
}

Value signed_zeros(Author& a, const Value& x) {
  return x.bounds.has_signed_zeros ? x : apply(a, Op::Add, x, 0);
}

}  // namespace

Value factor(Author& a, DType dtype, const Side& rows, const Side& cols) {
  const Int way = a.dice.between(0, 9);
  if (way < 5) return load_input(a, dtype, rows, cols, true);
  if (way < 7) return transpose(a, load_input(a, dtype, cols, rows, true));
  // Beside an infinity, a device may leave out the zeros that fill a load.
  return tame_and_finite(a, tile_of(a, dtype, rows, cols));
}

Value rounded_anyhow(Value x, DType dtype) {
  x.dtype = dtype;
  x.bounds = is_float(dtype) ? Bounds{.has_signed_zeros = x.bounds.has_signed_zeros}
                             : bounds_of_integers(dtype);
  return x;
}

/// FP8 has no arithmetic, so it is at once cast on to `dtype`.
Value through_fp8(Author& a, const Value& x, DType dtype) {
  const DType narrow = a.dice.among({DType::FP8_E4M3, DType::FP8_E5M2});
  return a.define(rounded_anyhow(x, dtype),
                  fmt::format("cast<{}>(cast<{}>({}))", name_of(dtype), name_of(narrow), x.name),
                  [=](Trace& t) {
                    const ValueId rounded = record::elementwise(Op::Cast, narrow, {t[x]}, t.site);
                    return record::elementwise(Op::Cast, dtype, {rounded}, t.site);
                  });
}

Value index_mask(Author& a, const Value& x) {
  Value edge = cast(a, index_between(a, -3, x.cols.length + 3), DType::INT32);
  if (a.dice.percent(50)) edge = apply(a, Op::Add, {iota(a, Axis::Rows, x.rows, x.cols), edge});
  return apply(a, a.dice.among({Op::Lt, Op::Le, Op::Ge}),
               {iota(a, Axis::Cols, x.rows, x.cols), edge});
}

void write_source(Author& a) {
  const Value like = any_tile(a);
  const Int way = a.dice.between(0, 9);
  if (way < 4) return a.offer(full(a, any_scalar(a, like.dtype), like.rows, like.cols));
  if (way < 9 || a.is_smooth())
    return a.offer(cast(a, iota(a, any_axis(a), like.rows, like.cols), like.dtype));
  const Value key = any_scalar(a, DType::INT64);
  if (a.dice.percent(30))
    return a.offer(a.define(
        {.dtype = DType::FP32,
         .rows = like.rows,
         .cols = like.cols,
         .bounds = {1, 0x1p-24, true, true}},
        fmt::format("random_uniform<{0}>({1}, {1})", like.shape(), key.name), [=](Trace& t) {
          return compose::random_floats(compose::Distribution::Uniform, t[key], t[key],
                                        like.rows.extent, like.cols.extent, 10, t.site);
        }));
  const Value model{.dtype = DType::INT32,
                    .rows = like.rows,
                    .cols = like.cols,
                    .bounds = bounds_of_integers(DType::INT32)};
  a.offer(a.define(model,
                   fmt::format("random<{0}>({1}, {1}, {1}, {1}, {1}, {1}, {{.rounds = 7}})",
                               model.shape(), key.name),
                   [=](Trace& t) {
                     return compose::random({t[key], t[key]}, {t[key], t[key], t[key], t[key]},
                                            like.rows.extent, like.cols.extent, 7, t.site);
                   }));
}

void write_unary(Author& a) {
  const Value x = any_value(a);
  if (!is_float(x.dtype) || a.dice.percent(80))
    return a.offer(apply(
        a, operation_for(a, x.dtype, {Op::Neg, Op::Abs, Op::Not, Op::Floor, Op::Rint, Op::Sqrt}),
        {x}));
  const RoundMode mode = a.dice.among({RoundMode::round, RoundMode::ceil, RoundMode::trunc});
  Value model = x;
  model.bounds.magnitude += 1;
  a.offer(a.define(model, fmt::format("{}({})", kModes[static_cast<int>(mode)], x.name),
                   [=](Trace& t) { return compose::round(t[x], mode, t.site); }));
}

void write_binary(Author& a) {
  Value x = any_value(a);
  if (a.dice.percent(10)) return a.offer(comparison(a, x));
  const Op op =
      operation_for(a, x.dtype,
                    {Op::Add, Op::Add, Op::Sub, Op::Sub, Op::Mul, Op::Mul, Op::Max, Op::Min,
                     Op::Div, Op::Rem, Op::And, Op::Or, Op::Xor, Op::Shl, Op::Shr});
  Value y = partner(a, x);
  // Outside their own theme, inexact results would only be clamped away by the next reduction.
  const bool may_round = a.theme == Theme::Rounding;
  if (op == Op::Div && is_float(x.dtype))
    return a.offer(may_round ? apply(a, op, {x, signed_zeros(a, y)}) : apply(a, Op::Sub, {x, y}));
  if (op == Op::Mul && !may_round &&
      !(x.bounds.magnitude * y.bounds.magnitude < 0x1p22 * x.bounds.grain * y.bounds.grain)) {
    x = tame(a, x);
    y = tame(a, y);
  }
  if (a.dice.percent(30)) std::swap(x, y);
  const Value result = apply(a, op, {x, y});
  if (op != Op::Rem || a.dice.percent(50)) return a.offer(result);
  Value model = result;
  model.bounds = is_float(x.dtype) ? Bounds{} : result.bounds;
  a.offer(a.define(model, fmt::format("rem({}, {})", x.name, y.name),
                   [=, divisor = y.is_scalar ? y : padded(a, y)](Trace& t) {
                     return compose::floor_remainder(t[result], t[divisor], t.site);
                   }));
}

void write_choice(Author& a) {
  const Value x = any_value(a);
  const Int way = a.dice.between(0, 9);
  const Value mask = way < 2 || x.is_scalar ? condition(a)
                     : way < 5              ? index_mask(a, x)
                                            : comparison(a, x);
  const Value y = partner(a, x);
  a.offer(a.dice.percent(60) ? apply(a, Op::Select, {mask, x, y})
                             : apply(a, Op::Select, {mask, y, x}));
}

void write_cast(Author& a) {
  const Value x = any_value(a);
  const DType dtype = any_type(a);
  if (a.dice.percent(75)) return a.offer(cast(a, x, dtype));
  const auto mode = static_cast<RoundMode>(a.dice.between(0, std::ssize(kModes) - 1));
  if (a.dice.percent(35) && !a.is_smooth()) return a.offer(through_fp8(a, x, dtype));
  a.offer(a.define(rounded_anyhow(x, dtype),
                   fmt::format("cast<{}>({}, RoundMode::{})", name_of(dtype), x.name,
                               kModes[static_cast<int>(mode)]),
                   [=](Trace& t) { return compose::cast(t[x], dtype, mode, t.site); }));
}

void write_bitcast(Author& a) {
  const Value given = any_tile(a);
  const DType dtype = any_type(a);
  if (given.dtype == DType::Bool || dtype == DType::Bool) return;
  const int from = detail::bytes_of(given.dtype);
  const int to = detail::bytes_of(dtype);
  if (from != to && (given.cols.is_named() || given.cols.length * from % to != 0)) return;
  const Value x = with_defined_bits(a, from < to ? padded(a, given) : given);
  Value model = x;
  model.dtype = dtype;
  model.bounds = is_float(dtype) ? Bounds{.has_signed_zeros = true} : bounds_of_integers(dtype);
  if (from != to) {
    model.cols = Side::fixed(x.cols.length * from / to);
    if (x.valid_cols != kUnbounded) model.valid_cols = a.new_label();
  }
  a.offer(a.define(model, fmt::format("reinterpret_view<{}>({})", name_of(dtype), x.name),
                   [=](Trace& t) { return compose::reinterpret(t[x], dtype, t.site); }));
}

void write_function(Author& a) {
  const Value x = any_float(a);
  const Op op = a.dice.among({Op::Div, Op::Div, Op::Div, Op::Exp, Op::Exp2, Op::Log, Op::Rsqrt,
                              Op::Tanh, Op::Sin, Op::Cos, Op::Erf, Op::Erfc, Op::Sigmoid, Op::Log1p,
                              Op::Log2, Op::Expm1, Op::Pow});
  if (op == Op::Div) return observe(a, apply(a, op, {x, signed_zeros(a, partner(a, x))}));
  if (op == Op::Pow)
    return observe(a, apply(a, op, {signed_zeros(a, x), partner(a, x)}), ulps(x.dtype, 5));
  // The exponential of a row difference d may err by 2|d| ulp more.
  if (op == Op::Exp || op == Op::Exp2)
    return observe(a, apply(a, op, {tame(a, x, 16)}), ulps(x.dtype, 5 + 32));
  observe(a, apply(a, op, {signed_zeros(a, x)}), ulps(x.dtype, 5));
}

void write_softmax(Author& a) {
  const Value given = any_tile(a);
  const DType dtype = given.dtype == DType::FP64 ? DType::FP64 : DType::FP32;
  const Axis axis = a.dice.percent(90) ? Axis::Cols : Axis::Rows;
  const Side side = axis == Axis::Cols ? given.cols : given.rows;
  const auto spread = [&](const Value& vector) { return expand(a, vector, axis, side); };

  Value x = tame(a, cast(a, given, dtype));
  if (a.dice.percent(20))
    x = apply(a, Op::Select, {index_mask(a, x), x, constant(a, dtype, -kInfinity)});
  if (a.dice.percent(20)) x = apply(a, Op::Mul, x, 0.5);
  const Value top = reduce(a, Op::Max, axis, x);
  Value shifted = apply(a, Op::Sub, {x, spread(top)});
  if (a.dice.percent(30))
    shifted =
        apply(a, Op::Mul,
              {shifted, a.dice.percent(50) ? constant(a, dtype, a.dice.among({0.5, 2.0, -1.0}))
                                           : scalar_parameter(a, dtype, a.dice.between(-1, 2))});
  const Value e = apply(a, a.dice.percent(80) ? Op::Exp : Op::Exp2, {shifted});
  const Value total = reduce(a, Op::Add, axis, e);

  // Terms of one sign err in proportion to their sum, and others to the largest of them.
  const Tolerance relative{dtype == DType::FP64 ? 1e-12 : 5e-5};
  const Tolerance absolute{relative.relative, 16 * relative.relative};
  const Int way = a.dice.between(0, 5);
  if (way == 0) return observe(a, apply(a, Op::Add, {apply(a, Op::Log, {total}), top}), absolute);
  if (way == 1)
    return observe(a, apply(a, Op::Sub, {shifted, spread(apply(a, Op::Log, {total}))}), absolute);
  const Value p = apply(a, Op::Div, {e, spread(total)});
  if (way == 2) return observe(a, p, relative);
  const Value u = tame(a, partner(a, x));
  const Value dot =
      way == 3 ? apply(a, Op::Div, {reduce(a, Op::Add, axis, apply(a, Op::Mul, {e, u})), total})
               : reduce(a, Op::Add, axis, apply(a, Op::Mul, {p, u}));
  observe(a, a.dice.percent(40) ? dot : apply(a, Op::Mul, {p, apply(a, Op::Sub, {u, spread(dot)})}),
          absolute);
}

void write_reduction(Author& a) {
  Value x = any_tile(a);
  const Axis axis = any_axis(a);
  const Side side = x.side(axis);
  const Op combiner =
      a.dice.among({Op::Add, Op::Add, Op::Add, Op::Add, Op::Max, Op::Max, Op::Min, Op::Mul});
  if (combiner == Op::Add) x = summable(a, x, side.length);
  if (combiner == Op::Mul && is_float(x.dtype) && a.is_smooth())
    x = side.length > 8 ? apply(a, Op::Cos, {apply(a, Op::Mul, x, 0.125)}) : x;
  else if (combiner == Op::Mul && is_float(x.dtype))
    x = apply(a, Op::Select,
              {apply(a, Op::Gt, x, 0), constant(a, x.dtype, side.length < 100 ? 2 : 1),
               constant(a, x.dtype, -1)});
  const Value result = reduce(a, combiner, axis, x);
  a.offer(a.dice.percent(40) ? expand(a, result, axis, side) : result);
}

void write_scalar(Author& a) {
  const Value given = any_tile(a);
  const Int way = a.dice.between(0, 9);
  if (way < 3) {
    const Axis axis = any_axis(a);
    return a.offer(
        a.define({.bounds = bounds_of_integers(DType::INT64), .is_scalar = true},
                 fmt::format("valid_{}({})", axis == Axis::Rows ? "rows" : "cols", given.name),
                 [=](Trace& t) { return compose::valid_count(t[given], axis, t.site); }));
  }
  if (way < 8)
    return a.offer(item(a, reduce(a, Op::Min, Axis::Rows, reduce(a, Op::Max, Axis::Cols, given))));
  const Value x = a.takes_care(90) ? padded(a, given) : given;
  const Value row = index_between(a, 0, std::max<Int>(x.rows.length - 1, 0));
  const Value col = index_between(a, 0, std::max<Int>(x.cols.length - 1, 0));
  a.offer(a.define({.dtype = x.dtype, .bounds = x.bounds, .is_scalar = true},
                   fmt::format("read({}, {{{}, {}}})", x.name, row.name, col.name),
                   [=](Trace& t) { return compose::element(t[x], {t[row], t[col]}, t.site); }));
}

void write_check(Author& a) {
  const Value holds =
      apply(a, Op::Ne, cast(a, any_value(a), DType::INT32), a.dice.among({3, 77, 77, 77}));
  a.add_line("check(" + holds.name + ", \"failed\");",
             [=](Trace& t) { record::check(t[holds], "failed", {}, t.site); });
}

DType factor_type(Author& a) {
  const DType dtype = any_type(a);
  return dtype == DType::Bool ? DType::FP16 : dtype;
}

Side fixed_side(Author& a, const Side& other) {
  const Side side = any_side(a, other);
  return side.is_named() ? Side::fixed(a.dice.among({1, 4, 16})) : side;
}

/// A sum over a longer Dim might not be exact.
bool is_exact_depth(const Side& side) { return side.length <= (side.is_named() ? 2048 : 256); }

Side summed_side(Author& a, const Side& rows) {
  const Side side = any_side(a, rows);
  return !side.is_named() || is_exact_depth(side) ? side : Side::fixed(a.dice.among({1, 4, 16}));
}

Value product(Author& a, DType dtype, const Value& start, const std::optional<Side>& depth) {
  const auto earlier = a.pick([&](const Value& x) {
    return !x.is_scalar && x.rows == start.rows && is_exact_depth(x.cols) &&
           is_fair(a, x.cols, start.cols);
  });
  const bool is_computed = earlier && a.dice.percent(depth ? 30 : 60);
  Side inner = is_computed ? earlier->cols : depth.value_or(summed_side(a, start.rows));
  if (!is_computed && !is_fair(a, inner, start.cols)) inner = Side::fixed(8);
  const Value left = is_computed ? tame_and_finite(a, cast(a, *earlier, dtype))
                                 : factor(a, dtype, start.rows, inner);
  const Value right = factor(a, dtype, inner, start.cols);
  Value model{start.dtype,     start.rows,       start.cols,
              left.valid_rows, right.valid_cols, bounds_of_integers(start.dtype)};
  const Value sum = agreeing(a, start, model);
  model.valid_rows = std::max(model.valid_rows, sum.valid_rows);
  model.valid_cols = std::max(model.valid_cols, sum.valid_cols);
  if (is_float(dtype))
    model.bounds = {sum.bounds.magnitude + (64 * static_cast<double>(inner.length)), 0.0625,
                    sum.bounds.is_finite};
  return a.define(model, fmt::format("matmul_acc({}, {}, {})", sum.name, left.name, right.name),
                  [=](Trace& t) { return record::matmul(t[left], t[right], t[sum], t.site); });
}

Value product_along_dim(Author& a) {
  const DType dtype = factor_type(a);
  const Side dim = a.tracks[3].tile;
  Side side = a.tracks[1].tile;
  if (side.is_named() || !is_fair(a, side, dim) || a.dice.percent(30))
    side = Side::fixed(a.dice.among({1, 2, 16}));
  const Value zero = constant(a, accumulator_of(dtype), 0);
  return product(a, dtype, a.dice.percent(80) ? full(a, zero, side, dim) : full(a, zero, dim, side),
                 std::nullopt);
}

void write_product(Author& a) {
  const DType dtype = factor_type(a);
  const DType wide = accumulator_of(dtype);
  const Side rows =
      a.dice.percent(50) && !a.tracks[1].tile.is_named() ? a.tracks[1].tile : fixed_side(a, {});
  const Side cols = fixed_side(a, rows);
  const Value start = a.dice.percent(60) ? full(a, constant(a, wide, 0), rows, cols)
                                         : tame(a, tile_of(a, wide, rows, cols), 1024);
  a.offer(product(a, dtype, start, std::nullopt));
}

}  // namespace pto::fuzz
