// In a derivative, `e * a + e * b` becomes `e * (a + b)`, and the row constants of a product are
// multiplied once for the row. The product rule leaves much of both.
#include <algorithm>
#include <set>

#include "jit/ir/rewriter.hpp"
#include "jit/passes/factors.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit {
namespace {

using Products = std::vector<Product>;

bool has(const Product& product, const Factor& factor) {
  return std::ranges::count(product.factors, factor) > 0;
}

/// The tile that the most terms share, if any do.
std::optional<Factor> commonest_factor(const Products& terms, const Shape& shape) {
  std::optional<Factor> best;
  std::ptrdiff_t most = 1;
  for (const Product& term : terms) {
    for (const Factor& factor : term.factors) {
      const auto count =
          std::ranges::count_if(terms, [&](const Product& other) { return has(other, factor); });
      if (factor.value->shape() != shape || count <= most) continue;
      best = factor;
      most = count;
    }
  }
  return best;
}

class FactorCollector final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Value rewrite(Value node) override {
    Value result = copy(node);
    if (node->is_scalar() || !node->is_derived || !(is_open_sum(node) || is_open_product(node)))
      return result;
    Products terms;
    add_terms(result, false, terms);
    result = out.broadcast(sum_of(terms, node->type), node->shape());
    if (uses_[node] > 1) shared_.insert(result);
    return result;
  }

  /// A sum that is needed elsewhere stays whole, or it would be added up twice.
  void add_terms(Value node, bool is_negative, Products& terms, int depth = 4) const {
    if (!is_open_sum(node) || shared_.contains(node) || depth == 0) {
      terms.push_back(factors_of(node));
      terms.back().is_negative ^= is_negative;
      return;
    }
    for (const int side : {0, 1}) {
      const Value operand = node->operands[side];
      add_terms(operand, is_negative != (side == 1 && node->op == Op::Sub), terms,
                operand->shape() == node->shape() ? depth - 1 : 0);
    }
  }

  Value sum_of(Products terms, const Type& type) {
    while (const std::optional<Factor> common = commonest_factor(terms, type.shape)) {
      Products sharing, rest;
      for (Product& term : terms) {
        const bool shares = has(term, *common);
        if (shares) term.factors.erase(std::ranges::find(term.factors, *common));
        (shares ? sharing : rest).push_back(term);
      }
      rest.push_back(factors_of(sum_of(sharing, type)));
      rest.back().factors.push_back(*common);
      terms = std::move(rest);
    }
    // Row constants are added to each other first, and a sum starts with a term that needs no sign.
    Value sum = nullptr;
    for (const bool is_tile : {false, true})
      for (const bool is_negative : {false, true})
        for (const Product& term : terms)
          if (const Value product = multiply(out, term.factors, type.dtype);
              term.is_negative == is_negative && (product->shape() == type.shape) == is_tile)
            sum = accumulate(out, sum, product, is_negative);
    return sum;
  }

  NodeMap<int> uses_ = count_uses(source);
  std::set<Value> shared_;
};

}  // namespace

Program collect_factors(const Program& program) { return FactorCollector{program}.run(); }

}  // namespace pto::jit
