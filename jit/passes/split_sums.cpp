// In a derivative, `sum(c * f + d * g)` becomes `c * sum(f) + d * sum(g)` for row constants c and
// d, if the sums then need not wait for as many others.
#include <algorithm>
#include <set>

#include "jit/ir/rewriter.hpp"
#include "jit/passes/exponentials.hpp"
#include "jit/passes/factors.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit {
namespace {

constexpr std::size_t kMostTerms = 24;
constexpr std::size_t kMostSums = 6;

/// A product that is zero unless each of some Select and Mask nodes chooses it.
struct Guarded {
  Product product;
  std::vector<Value> guards = {};
};
using Terms = std::vector<Guarded>;

/// What a Select or Mask chooses in place of zero; null if it is anything else.
Value chosen_by(Value node) {
  if (!node->is_derived) return nullptr;
  if (node->op == Op::Mask) return is_zero(payload_of(node)) ? masked_by(node) : nullptr;
  return node->op == Op::Select && is_zero(node->operands[2]) ? node->operands[1] : nullptr;
}

class SumSplitter final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  /// The elements of one new sum, which waits for `round` others.
  struct Summed {
    Value elements;
    int round;
    bool is_guarded;
  };

  Value rewrite(Value node) override {
    if (node->op != Op::Reduce || !node->is_derived || node->attributes.combiner != Op::Add ||
        !is_float(node->dtype()))
      return copy(node);
    axis_ = node->attributes.axis;
    const Value tile = node->operands[0];
    int budget = 64;
    const Terms terms = expand(tile, budget);
    std::vector<Summed> sums;
    std::set<Value> distinct;
    int round = 0;
    for (const Guarded& term : terms) {
      distinct.insert(sums.emplace_back(varying_part(term, tile->type)).elements);
      round = std::max(round, sums.back().round);
    }
    const bool pays =
        distinct.size() == 1 || round < rounds_[tile] || (round == 0 && has_exponential(terms));
    if (terms.size() > kMostTerms || distinct.size() > kMostSums || !pays) return copy(node);

    Value total = nullptr;
    for (std::size_t k = 0; k < terms.size(); ++k)
      total = accumulate(out, total, with_constant_part(terms[k], sums[k]),
                         terms[k].product.is_negative);
    return out.broadcast(total, node->shape());
  }

  [[nodiscard]] bool is_constant_along(Value value) const { return value->shape()[axis_].is_one(); }

  /// The round in which the parts of `node` that vary are ready.
  [[nodiscard]] int round_of(const Terms& terms) const {
    int round = 0;
    for (const Guarded& term : terms)
      for (const Factor& factor : term.product.factors)
        if (!is_constant_along(factor.value)) round = std::max(round, rounds_[factor.value]);
    return round;
  }

  static bool has_exponential(const Terms& terms) {
    return std::ranges::any_of(terms, [](const Guarded& term) {
      return std::ranges::any_of(term.product.factors, [](const Factor& factor) {
        return match_exponential(factor.value).has_value();
      });
    });
  }

  Terms expand(Value node, int& budget) {
    if (is_constant_along(node) || --budget < 0) return {{{false, {{node}}}}};
    if (const Value chosen = chosen_by(node)) {
      Terms terms = expand(chosen, budget);
      for (Guarded& term : terms) term.guards.push_back(node);
      return terms;
    }
    if (is_open_sum(node)) {
      Terms terms = expand(node->operands[0], budget);
      for (Guarded& term : expand(node->operands[1], budget)) {
        term.product.is_negative ^= node->op == Op::Sub;
        terms.push_back(term);
      }
      if (round_of(terms) < rounds_[node] || has_exponential(terms)) return terms;
    }
    return is_open_product(node) || node->op == Op::Broadcast ? expand_product(node, budget)
                                                              : Terms{{{false, {{node}}}}};
  }

  /// Only one factor is multiplied out. Two centred ones would cancel far more than they do as
  /// written.
  Terms expand_product(Value node, int& budget) {
    const Product product = factors_of(node);
    Terms terms = {{{product.is_negative}}};
    for (const Factor& factor : product.factors) {
      Terms parts = factor.divides || factor.value == node ? Terms{} : expand(factor.value, budget);
      if (parts.empty() || (parts.size() > 1 && terms.size() > 1)) parts = {{{false, {factor}}}};
      Terms multiplied;
      for (const Guarded& term : terms) {
        for (const Guarded& part : parts) {
          Guarded& both = multiplied.emplace_back(term);
          both.product.is_negative ^= part.product.is_negative;
          std::ranges::copy(part.product.factors, std::back_inserter(both.product.factors));
          std::ranges::copy(part.guards, std::back_inserter(both.guards));
        }
      }
      terms = std::move(multiplied);
    }
    return terms;
  }

  [[nodiscard]] bool guards_whole_lines(Value guard) const {
    return guard->op == Op::Select && is_constant_along(guard->operands[0]);
  }

  Value guarded(Value guard, Value value) {
    const Node old = remapped(guard);
    const Value zero = out.real(value->dtype(), 0);
    return guard->op == Op::Mask
               ? out.mask(window_of(&old), zero,
                          out.broadcast(value, joined(value->shape(), guard->shape())))
               : out.select(old.operands[0], value, zero);
  }

  /// The factors of `term` that are constant along the axis, or the others.
  [[nodiscard]] std::vector<Factor> factors_that(const Guarded& term, bool are_constant) const {
    std::vector<Factor> factors;
    for (const Factor& factor : term.product.factors)
      if (is_constant_along(factor.value) == are_constant)
        factors.push_back({mapped(factor.value), factor.divides});
    return factors;
  }

  Summed varying_part(const Guarded& term, const Type& type) {
    // Equal products are then one node, in whatever order they were written.
    std::vector<Factor> factors = factors_that(term, false);
    std::ranges::sort(factors, {}, [](const Factor& factor) {
      return std::pair{factor.divides, factor.value->id};
    });
    Summed summed{out.broadcast(multiply(out, factors, type.dtype), type.shape), round_of({term}),
                  false};
    for (const Value guard : term.guards) {
      if (guards_whole_lines(guard)) continue;
      summed = {guarded(guard, summed.elements),
                guard->op == Op::Select ? std::max(summed.round, rounds_[guard->operands[0]])
                                        : summed.round,
                true};
    }
    return summed;
  }

  /// A sum that no guard lets anything into is zero whatever it is multiplied by.
  Value with_constant_part(const Guarded& term, const Summed& summed) {
    const DType dtype = summed.elements->dtype();
    const Value count = out.extent(summed.elements->shape()[axis_]);
    const bool is_uniform = !summed.is_guarded && factors_that(term, false).empty();
    const Value sum =
        is_uniform ? out.cast(count, dtype) : out.reduce(Op::Add, axis_, summed.elements);
    const Value zero = out.real(dtype, 0);
    Value result = sum;
    for (const Factor& factor : factors_that(term, true))
      result = out.apply(factor.divides ? Op::Div : Op::Mul, {result, factor.value});
    result = out.select(summed.is_guarded ? out.apply(Op::Ne, {sum, zero})
                                          : out.apply(Op::Lt, {out.integer(0), count}),
                        result, zero);
    for (const Value guard : term.guards)
      if (guards_whole_lines(guard)) result = guarded(guard, result);
    return result;
  }

  NodeMap<int> rounds_ = count_rounds(source);
  Axis axis_ = Axis::Cols;
};

}  // namespace

Program split_sums(const Program& program) { return SumSplitter{program}.run(); }

}  // namespace pto::jit
