// A row maximum and the later sums of exp(x - max) * f become one reduction: each sum is taken
// against the maximum so far, and rescaled when that grows. Where something else is subtracted,
// such as a guarded or rounded maximum, one more exponential then makes up the difference.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "jit/ir/rewriter.hpp"
#include "jit/passes/exponentials.hpp"
#include "jit/passes/passes.hpp"
#include "jit/passes/proportion.hpp"

namespace pto::jit {
namespace {

/// A sum whose terms all have one exponential among their factors.
struct ExpSum {
  RowSum sum;
  Proportion terms;
  ScaledDifference difference;

  [[nodiscard]] bool is_weighted() const { return sum.terms != difference.exponential; }
  [[nodiscard]] bool is_exact() const { return subtracts_row_max(difference, sum); }
};

std::optional<ExpSum> match_exp_sum(const RowSum& sum, const NodeMap<int>& rounds) {
  const auto terms = Proportion::find(sum.terms, [&](Value node) {
    const auto difference = match_exponential(node);
    const bool merges = difference && node->shape() == sum.terms->shape() &&
                        difference->subtrahend->shape().cols.is_one() &&
                        waits_for_row_max(*difference) &&
                        rounds[node] == rounds[difference->minuend];
    return merges ? node : nullptr;
  });
  // A weight that waits for the maximum leaves nothing to gain.
  if (!terms || std::ranges::any_of(terms->weights(), [&](Value weight) {
        return rounds[weight] > rounds[terms->key()];
      }))
    return std::nullopt;
  return ExpSum{sum, *terms, match_exponential(terms->key()).value()};
}

class ExpSumMerger final : public Rewriter {
 public:
  ExpSumMerger(const Program& program, const Capacities& capacities)
      : Rewriter(program), sums_(program), is_merged_maximum_(program), is_weighted_(program) {
    const NodeMap<int> rounds = count_rounds(program);
    for (const Value node : find_all(program.body, Op::Reduce)) {
      const auto sum = match_row_sum(node);
      if (!sum || !capacities(element_capacity(program, sum->terms->shape())).merge_exp_sums)
        continue;
      if (const std::optional<ExpSum>& found = sums_[node] = match_exp_sum(*sum, rounds)) {
        is_merged_maximum_[found->difference.subtrahend] |= found->is_exact();
        is_weighted_[found->difference.exponential] |= found->is_weighted();
      }
    }
  }

 private:
  Value rewrite(Value node) override {
    if (is_merged_maximum_[node]) return peak_of(running_maximum(mapped(node->operands[0])));
    const std::optional<ExpSum>& found = sums_[node];
    return found ? rewrite_sum(node, *found) : copy(node);
  }

  Value running_maximum(Value row) { return out.add({Op::RunningMax, row->type, {row}}); }
  Value peak_of(Value running) {
    return out.add(
        {Op::Peak, {running->dtype(), with_extent(running->shape(), Axis::Cols, {})}, {running}});
  }

  /// `tile` in the window of the sum, and `fill` outside it.
  Value in_window(const RowSum& sum, Value tile, double fill) {
    if (sum.mask == nullptr) return tile;
    const Node mask = remapped(sum.mask);
    return out.mask(window_of(&mask), out.real(tile->dtype(), fill), tile);
  }

  Value scaled_like(const ScaledDifference& difference, Value value) {
    for (auto scaling = difference.scalings.rbegin(); scaling != difference.scalings.rend();
         ++scaling)
      value = out.apply((*scaling)->op, {value, mapped(scale_of(*scaling))});
    return value;
  }

  Value rewrite_sum(Value node, const ExpSum& found) {
    const DType dtype = node->dtype();
    const ScaledDifference& difference = found.difference;
    const Op op = difference.exponential->op;
    const Value row = mapped(difference.minuend);
    const Value running =
        running_maximum(found.is_exact() ? mapped(difference.subtrahend->operands[0])
                                         : in_window(found.sum, row, -HUGE_VAL));
    const Value rate =
        scaled_like(difference, out.real(dtype, op == Op::Exp2 ? std::numbers::ln2 : 1));

    // Beside the maximum's own term, which is 1, a subnormal one cannot count.
    const Attributes how = {.may_flush = op == Op::ExpDiff && !is_weighted_[difference.exponential],
                            .decays = difference.exponential->attributes.decays};
    const Value exponential =
        out.apply(op, {scaled_like(difference, out.apply(Op::Sub, {row, running}))}, how);
    const Value terms = in_window(found.sum,
                                  found.terms.rebuilt(
                                      out, [&](Value /*old*/) { return exponential; },
                                      [&](Value old) { return mapped(old); }),
                                  0);
    // The rate of a tiny divisor overflows, though the quotients may not.
    const Value has_rate = is_finite(rate);
    const Value sum =
        out.select(has_rate, out.add({Op::ScaledSum, node->type, {terms, running, rate}}),
                   out.real(dtype, NAN));
    const Value subtrahend = mapped(difference.subtrahend);
    if (!found.is_exact()) {
      const Value shortfall =
          out.apply(op == Op::Exp2 ? op : Op::Exp,
                    {scaled_like(difference, out.apply(Op::Sub, {peak_of(running), subtrahend}))});
      // With a maximum far above the subtrahend, or with a negative rate, terms that count may have
      // underflowed.
      constexpr double kLargestShortfall = 256;
      const Value is_sound =
          out.apply(Op::And, {out.apply(Op::Le, {out.real(dtype, 0), rate}),
                              out.apply(Op::Le, {shortfall, out.real(dtype, kLargestShortfall)})});
      return redone_unless_finite(
          node, out.select(is_sound, out.apply(Op::Mul, {sum, shortfall}), out.real(dtype, NAN)));
    }

    // A stretch of -inf adds zeros, but a whole row of it is exp(-inf + inf).
    const Value has_no_maximum = out.apply(Op::Eq, {subtrahend, out.real(dtype, -HUGE_VAL)});
    const Value result = out.select(out.apply(Op::And, {has_no_maximum, has_terms(out, terms)}),
                                    out.real(dtype, NAN), sum);
    return found.is_weighted() || !is_constant(has_rate, 1) ? redone_unless_finite(node, result)
                                                            : result;
  }

  Value is_finite(Value value) {
    return out.apply(Op::Lt, {out.apply(Op::Abs, {value}), out.real(value->dtype(), HUGE_VAL)});
  }

  /// Against an early maximum, huge weights can overflow where the true terms are zero.
  Value redone_unless_finite(Value node, Value result) {
    return as_written_if(in_any_row(out, out.apply(Op::Not, {is_finite(result)})), node, result);
  }

  NodeMap<std::optional<ExpSum>> sums_;
  NodeMap<bool> is_merged_maximum_;
  NodeMap<bool> is_weighted_;  ///< Of an exponential: some sum multiplies it by something.
};

}  // namespace

Program merge_exp_sums(const Program& program, const Capacities& capacities) {
  return ExpSumMerger{program, capacities}.run();
}

}  // namespace pto::jit
