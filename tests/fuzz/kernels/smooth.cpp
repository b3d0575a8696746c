// Statements for kernels that are to be derived: functions kept within their domains, and sums of
// exponentials less a maximum. Some of those do depend on the maximum, so it must not be frozen.
#include <numbers>

#include "tests/fuzz/kernels/statements.hpp"

namespace pto::fuzz {
namespace {

/// The chance that one choice in a formula is the wrong one.
constexpr int kSlip = 7;

Value at_least_one(Author& a, const Value& x) {
  return apply(a, Op::Add, apply(a, Op::Mul, {x, x}), 1);
}

/// Of the same shape and type as `x`, and usually `x` itself.
Value meddled(Author& a, const Value& x) {
  if (!a.dice.percent(2 * kSlip)) return x;
  const Int way = a.dice.between(0, 5);
  if (way == 0) return fillpad(a, x, any_constant(a, x.dtype));
  if (way == 1) return apply(a, Op::Select, {index_mask(a, x), x, any_constant(a, x.dtype)});
  if (way == 2) return apply(a, a.dice.among({Op::Add, Op::Mul, Op::Max}), {x, partner(a, x)});
  a.offer(x, false);
  a.part([&] {
    a.dice.among({write_shift, write_scan, write_region, write_gather, write_scatter, write_order,
                  write_transpose, write_slice, write_join, write_smooth_function})(a);
  });
  return a.pick([&](const Value& y) { return y.has_shape_of(x) && y.dtype == x.dtype; })
      .value_or(x);
}

/// exp(rate * d) or exp2(rate * d), and its inverse.
class Exponential {
 public:
  Exponential(Author& a, DType dtype) : a_(a), is_binary_(a.dice.percent(25)) {
    if (a.dice.percent(40))
      rate_ = a.dice.percent(50) ? constant(a, dtype, a.dice.among({0.5, 2.0, std::numbers::log2e}))
                                 : scalar_parameter(a, dtype, 0.75);
  }

  [[nodiscard]] Value exponent(const Value& x, const Value& top) const {
    if (a_.dice.percent(50)) return scaled(apply(a_, Op::Sub, {x, top}));
    const Value peak = a_.dice.percent(kSlip) ? top : scaled(top);
    return a_.dice.percent(70) ? apply(a_, Op::Sub, {scaled(x), peak})
                               : apply(a_, Op::Add, {apply(a_, Op::Neg, {peak}), scaled(x)});
  }
  [[nodiscard]] Value of(const Value& exponent) const {
    return apply(a_, is_binary_ ? Op::Exp2 : Op::Exp, {exponent});
  }
  [[nodiscard]] Value log_of(const Value& x) const {
    return apply(a_, is_binary_ != a_.dice.percent(kSlip) ? Op::Log2 : Op::Log, {x});
  }
  /// Makes good the maximum that was subtracted from the terms of `total`.
  [[nodiscard]] Value log_sum(const Value& total, const Value& top) const {
    const Op op = a_.dice.percent(kSlip) ? Op::Sub : Op::Add;
    if (rate_ && a_.dice.percent(50))
      return apply(a_, op, {apply(a_, Op::Div, {log_of(total), *rate_}), top});
    return apply(a_, op, {log_of(total), a_.dice.percent(kSlip) ? top : scaled(top)});
  }

 private:
  [[nodiscard]] Value scaled(const Value& x) const {
    return rate_ ? apply(a_, Op::Mul, {x, *rate_}) : x;
  }

  Author& a_;
  bool is_binary_;
  std::optional<Value> rate_;
};

Value sometimes_masked(Author& a, const Value& x) {
  if (a.dice.percent(88)) return x;
  // The first element stays, so that the row has a maximum.
  const Value is_first = apply(a, Op::Eq, iota(a, Axis::Cols, x.rows, x.cols), 0);
  return apply(
      a, Op::Select,
      {apply(a, Op::Or, {is_first, index_mask(a, x)}), x, constant(a, x.dtype, -kInfinity)});
}

Value sometimes_guarded(Author& a, const Value& top) {
  if (a.dice.percent(75)) return top;
  if (a.dice.percent(40)) return apply(a, Op::Max, top, a.dice.among({-100.0, 0.5}));
  return apply(a, Op::Select, {apply(a, Op::Eq, top, -kInfinity), constant(a, top.dtype, 0), top});
}

Value wide_tile(Author& a) {
  const Value x = float_tile(a);
  return cast(a, x, accumulator_of(x.dtype));
}

}  // namespace

void write_smooth_function(Author& a) {
  const Value x = float_tile(a);
  const Int way = a.dice.between(0, 19);
  if (way < 8)
    return a.offer(apply(a,
                         a.dice.among({Op::Neg, Op::Abs, Op::Tanh, Op::Sin, Op::Cos, Op::Erf,
                                       Op::Erfc, Op::Sigmoid}),
                         {x}));
  if (way < 11)
    return a.offer(apply(a, a.dice.among({Op::Exp, Op::Exp2, Op::Expm1}),
                         {apply(a, a.dice.among({Op::Min, Op::Rem}), x, 2.75)}));
  if (way < 15)
    return a.offer(apply(a, a.dice.among({Op::Log, Op::Log2, Op::Log1p, Op::Sqrt, Op::Rsqrt}),
                         {at_least_one(a, x)}));
  if (way < 16)
    return a.offer(apply(a, Op::Mul, {x, apply(a, a.dice.among({Op::Floor, Op::Rint}), {x})}));
  const Value y = partner(a, x);
  a.offer(way < 19 ? apply(a, Op::Div, {x, at_least_one(a, y)})
                   : apply(a, Op::Pow, {at_least_one(a, x), apply(a, Op::Sin, {y})}));
}

void write_exponential_sum(Author& a) {
  Value x = sometimes_masked(a, wide_tile(a));
  const Axis axis = a.dice.percent(85) ? Axis::Cols : Axis::Rows;
  const auto spread = [&](const Value& vector) { return expand(a, vector, axis, x.side(axis)); };
  const auto sum = [&](const Value& terms) { return reduce(a, Op::Add, axis, meddled(a, terms)); };
  const Exponential exponential{a, x.dtype};

  const Value top = sometimes_guarded(a, reduce(a, Op::Max, axis, meddled(a, x)));
  const Value shifted = exponential.exponent(x, meddled(a, spread(top)));
  const Value e = exponential.of(shifted);
  const Value total = meddled(a, sum(e));
  const Int way = a.dice.between(0, 9);
  if (way == 0) return a.offer(a.dice.percent(50) ? e : total);
  if (way < 3) return a.offer(exponential.log_sum(total, top));
  if (way < 5) {
    // A log-softmax, or with a label's element a cross entropy.
    const Value logs = apply(a, Op::Sub, {shifted, spread(exponential.log_of(total))});
    if (way == 3 || axis == Axis::Rows) return a.offer(logs);
    const Value whole = padded(a, logs);
    const Value label = indices(a, x.rows, {}, x.cols.length);
    return a.offer(
        a.define({x.dtype, x.rows, {}, a.new_label(), a.new_label()},
                 fmt::format("row_gather({}, {})", whole.name, label.name),
                 [=](Trace& t) { return compose::row_gather(t[whole], t[label], t.site); }));
  }
  if (way == 5)
    return a.offer(apply(a, Op::Div, {sum(apply(a, Op::Mul, {e, partner(a, x)})), total}));
  const Value p = apply(a, Op::Div, {meddled(a, e), spread(total)});
  if (way < 8) return a.offer(p);
  const Value u = partner(a, x);
  const Value mean = sum(apply(a, Op::Mul, {p, u}));
  a.offer(way == 8 ? mean : apply(a, Op::Mul, {p, apply(a, Op::Sub, {u, spread(mean)})}));
}

void write_online_sum(Author& a) {
  const DType dtype = accumulator_of(float_type(a));
  const Exponential exponential{a, dtype};
  Track* const track = a.dice.percent(75) ? free_track(a) : nullptr;
  const Side cols = track != nullptr ? track->tile : any_side(a, {});
  const Side rows = fixed_side(a, cols);
  const auto column = [&](double number) {
    return declare(a, full(a, constant(a, dtype, number), rows, {}), true);
  };
  const auto current = [&](const Variable& variable) { return value_of(a, variable); };
  const Variable most = column(a.dice.among({-kInfinity, -kInfinity, -20.0, 0.0}));
  const Variable total = column(a.dice.percent(80) ? 0 : 1);
  const Variable weighted = column(0);

  write_any_loop(a, track, [&] {
    const Value x = sometimes_masked(a, load_input(a, dtype, rows, cols, true));
    const Value own = reduce(a, Op::Max, Axis::Cols, x);
    const Value top = a.dice.percent(kSlip) ? own : apply(a, Op::Max, {current(most), own});
    const Value guarded = sometimes_guarded(a, top);
    const Value kept = exponential.of(exponential.exponent(current(most), guarded));
    const Value e = exponential.of(exponential.exponent(x, expand(a, guarded, Axis::Cols, cols)));
    const auto add = [&](const Variable& sum, const Value& terms) {
      const Value earlier =
          a.dice.percent(kSlip) ? current(sum) : apply(a, Op::Mul, {current(sum), kept});
      const Value next = apply(a, Op::Add, {earlier, reduce(a, Op::Add, Axis::Cols, terms)});
      assign(a, sum, next);
    };
    add(total, meddled(a, e));
    add(weighted, apply(a, Op::Mul, {e, partner(a, x)}));
    if (a.dice.percent(kSlip))
      when(a, condition(a), [&] { assign(a, most, top); });
    else if (!a.dice.percent(kSlip))
      assign(a, most, top);
  });

  const Int way = a.dice.between(0, 9);
  if (way == 0) return a.offer(current(total));
  if (way < 7) a.offer(apply(a, Op::Div, {current(weighted), current(total)}));
  if (way > 3) {
    const Value top = current(most);
    a.offer(exponential.log_sum(current(total), top));
  }
}

}  // namespace pto::fuzz
