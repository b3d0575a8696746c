// A row maximum and the later sums of exp(x - max) * f become one reduction: each sum is taken
// against the maximum so far, and rescaled when that grows.
#include <cmath>
#include <numbers>

#include "jit/ir/rewriter.hpp"
#include "jit/passes/exponentials.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit {
namespace {

/// A sum with an exponential among its factors, and the products that lead down to that.
struct ExpSum {
  RowSum sum;
  ScaledDifference difference;
  std::vector<std::pair<Value, int>> path;  ///< A product and which operand to follow.
};

bool find_exponential(Value product, ExpSum& found) {
  if (const auto difference = match_exponential(product)) {
    found.difference = *difference;
    return subtracts_row_max(*difference, found.sum);
  }
  for (int position = 0;
       position < factor_count(product) && std::ssize(found.path) < kDeepestFactor; ++position) {
    found.path.emplace_back(product, position);
    if (find_exponential(product->operands[position], found)) return true;
    found.path.pop_back();
  }
  return false;
}

class ExpSumMerger final : public Rewriter {
 public:
  ExpSumMerger(const Program& program, const Capacities& capacities)
      : Rewriter(program), sums_(program), is_merged_maximum_(program), is_weighted_(program) {
    for (const Value node : find_all(program.body, Op::Reduce)) {
      const auto sum = match_row_sum(node);
      if (!sum || !capacities(element_capacity(program, sum->terms->shape())).merge_exp_sums)
        continue;
      if (ExpSum found{*sum, {}, {}}; find_exponential(sum->terms, found)) {
        is_merged_maximum_[found.difference.subtrahend] = true;
        is_weighted_[found.difference.exponential] |= !found.path.empty();
        sums_[node] = std::move(found);
      }
    }
  }

 private:
  Value rewrite(Value node) override {
    if (is_merged_maximum_[node]) return out.add({Op::Peak, node->type, {running_maximum(node)}});
    const std::optional<ExpSum>& found = sums_[node];
    return found ? rewrite_sum(node, *found) : copy(node);
  }

  Value running_maximum(Value maximum) {
    const Value input = mapped(maximum->operands[0]);
    return out.add({Op::RunningMax, input->type, {input}});
  }

  Value rewrite_sum(Value node, const ExpSum& found) {
    const DType dtype = node->dtype();
    const ScaledDifference& difference = found.difference;
    const Value running = running_maximum(difference.subtrahend);
    const Op exponential = difference.exponential->op;

    Value terms = out.apply(Op::Sub, {mapped(difference.minuend), running});
    Value rate = out.real(dtype, exponential == Op::Exp2 ? std::numbers::ln2 : 1);
    for (auto scaling = difference.scalings.rbegin(); scaling != difference.scalings.rend();
         ++scaling) {
      terms = out.apply((*scaling)->op, {terms, mapped(scale_of(*scaling))});
      rate = out.apply((*scaling)->op, {rate, mapped(scale_of(*scaling))});
    }
    // Beside the maximum's own term, which is 1, a subnormal one cannot count.
    const bool may_flush = exponential == Op::ExpDiff && !is_weighted_[difference.exponential];
    terms =
        out.add({exponential,
                 terms->type,
                 {terms},
                 {.may_flush = may_flush, .decays = difference.exponential->attributes.decays}});
    for (auto step = found.path.rbegin(); step != found.path.rend(); ++step) {
      std::vector<Value> operands = mapped(step->first->operands);
      operands[step->second] = terms;
      terms = out.apply(step->first->op, operands);
    }
    if (const Value mask = found.sum.mask; mask != nullptr) {
      Node masked = remapped(mask);
      masked.operands.back() = terms;
      terms = out.add(std::move(masked));
    }

    // A stretch of -inf adds zeros, but a whole row of it is exp(-inf + inf).
    const Value sum = out.add({Op::ScaledSum, node->type, {terms, running, rate}});
    const Value has_no_maximum =
        out.apply(Op::Eq, {mapped(difference.subtrahend), out.real(dtype, -HUGE_VAL)});
    const Value result = out.select(out.apply(Op::And, {has_no_maximum, has_terms(out, terms)}),
                                    out.real(dtype, NAN), sum);
    if (found.path.empty()) return result;

    // Against an early maximum, huge weights can overflow where the true terms are zero.
    const Value is_finite =
        out.apply(Op::Lt, {out.apply(Op::Abs, {result}), out.real(dtype, HUGE_VAL)});
    const Value finite_rows = out.reduce(Op::Min, Axis::Rows, out.cast(is_finite, DType::INT32));
    return as_written_if(out.apply(Op::Eq, {finite_rows, out.integer(0, DType::INT32)}), node,
                         result);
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
