// Products along a Dim, and the softmaxes of them whose maximum the compiler merges with its sums.
#include "tests/fuzz/kernels/statements.hpp"

namespace pto::fuzz {
namespace {

class Attention {
 public:
  Attention(Author& a, const Value& product)
      : a_(a),
        dtype_(accumulator_of(is_float(product.dtype) ? product.dtype : float_type(a))),
        axis_(product.cols.is_named() ? Axis::Cols : Axis::Rows),
        side_(axis_ == Axis::Cols ? product.cols : product.rows) {}

  void write(const Value& product) {
    Value x = tame(a_, cast(a_, product, dtype_));
    if (a_.dice.percent(50)) x = apply(a_, Op::Mul, {x, scale()});
    std::optional<Value> is_seen;
    if (a_.dice.percent(60)) {
      is_seen = index_mask(a_, x);
      if (a_.dice.percent(30))
        is_seen = apply(a_, a_.dice.among({Op::And, Op::Or}), {*is_seen, index_mask(a_, x)});
      // A derivative is not defined for a row that sees nothing.
      if (a_.is_smooth())
        is_seen =
            apply(a_, Op::Or, {*is_seen, apply(a_, Op::Eq, iota(a_, axis_, x.rows, x.cols), 0)});
      x = apply(a_, Op::Select, {*is_seen, x, number(-kInfinity)});
    }
    const Value top = guarded(reduce(a_, Op::Max, axis_, x));
    Value shifted = apply(a_, Op::Sub, {x, spread(top)});
    if (a_.dice.percent(25)) shifted = apply(a_, Op::Mul, {shifted, scale()});
    const auto sometimes_chosen = [&](const Value& terms) {
      return is_seen && a_.dice.percent(25) ? apply(a_, Op::Select, {*is_seen, terms, number(0)})
                                            : terms;
    };
    const Value e = sometimes_chosen(apply(a_, a_.dice.among({Op::Exp, Op::Exp2}), {shifted}));
    Value total = reduce(a_, Op::Add, axis_, e);
    if (a_.dice.percent(20))
      total = apply(a_, Op::Select, {apply(a_, Op::Eq, total, 0), number(1), total});

    const Int way = a_.dice.between(0, 4);
    if (way == 0) return finish(apply(a_, Op::Add, {apply(a_, Op::Log, {total}), top}));
    if (way > 2) return finish(weighted(sometimes_chosen(apply(a_, Op::Div, {e, spread(total)}))));
    Value sum = weighted(e);
    finish(apply(a_, Op::Div, {sum, agreeing(a_, expand(a_, total, axis_, sum.side(axis_)), sum)}));
  }

 private:
  Value number(double value) { return constant(a_, dtype_, value); }
  Value spread(const Value& line) { return expand(a_, line, axis_, side_); }
  Value scale() {
    return a_.dice.percent(60) ? number(a_.dice.among({0.5, 0.25, -0.5}))
                               : scalar_parameter(a_, dtype_, a_.dice.between(-1, 1));
  }

  Value guarded(const Value& top) {
    if (a_.dice.percent(50)) return top;
    if (a_.dice.percent(30)) return apply(a_, Op::Max, top, a_.dice.among({-100.0, 0.5}));
    return apply(a_, Op::Select, {apply(a_, Op::Eq, top, -kInfinity), number(0), top});
  }

  /// The sum of the weights' products with values.
  Value weighted(const Value& weights) {
    const Side head = Side::fixed(a_.dice.among({1, 4, 16}));
    const bool is_left = axis_ == Axis::Cols;
    const Value values =
        is_left ? factor(a_, dtype_, side_, head) : factor(a_, dtype_, head, side_);
    const Value& left = is_left ? weights : values;
    const Value& right = is_left ? values : weights;
    const Value zeros = full(a_, number(0), left.rows, right.cols);
    return a_.define({dtype_, left.rows, right.cols, left.valid_rows, right.valid_cols},
                     fmt::format("matmul({}, {})", left.name, right.name),
                     [=](Trace& t) { return record::matmul(t[left], t[right], t[zeros], t.site); });
  }

  void finish(const Value& result) {
    if (a_.is_smooth()) return a_.offer(result);
    const double error = dtype_ == DType::FP64 ? 1e-12 : 5e-5;
    observe(a_, result, Tolerance{error, 16 * error});
  }

  Author& a_;
  DType dtype_;
  Axis axis_;
  Side side_;
};

}  // namespace

void write_streamed_product(Author& a) { a.offer(product_along_dim(a), a.dice.percent(30)); }

void write_attention(Author& a) {
  // TF32 would round the weights.
  a.sketch.options.tf32 = false;
  const Value product = product_along_dim(a);
  Attention{a, product}.write(product);
}

}  // namespace pto::fuzz
