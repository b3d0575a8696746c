#include "jit/passes/factors.hpp"

#include <algorithm>

#include "jit/passes/exponentials.hpp"

namespace pto::jit {
namespace {

void add_factors(Value node, const Shape& shape, int& budget, Product& product) {
  if (node->op == Op::Broadcast) return add_factors(node->operands[0], shape, budget, product);
  if (node->shape() != shape || !is_open_product(node) || --budget < 0)
    return product.factors.push_back({node});
  add_factors(node->operands[0], shape, budget, product);
  if (node->op == Op::Neg) product.is_negative = !product.is_negative;
  if (node->op == Op::Mul) add_factors(node->operands[1], shape, budget, product);
  if (node->op == Op::Div) product.factors.push_back({node->operands[1], true});
}

Value in_turn(Builder& out, const std::vector<Factor>& factors, DType dtype) {
  Value product = out.real(dtype, 1);
  for (const Factor& factor : factors)
    product = out.apply(factor.divides ? Op::Div : Op::Mul, {product, factor.value});
  return product;
}

}  // namespace

bool is_open_product(Value node) {
  if (!is_float(node->dtype())) return false;
  if (node->is_derived) return node->op == Op::Mul || node->op == Op::Div || node->op == Op::Neg;
  const auto normaliser = node->op == Op::Div ? match_normaliser(node->operands[1]) : std::nullopt;
  return normaliser && normaliser->exponential == node->operands[0];
}

Product factors_of(Value node) {
  int budget = 12;
  Product product;
  add_factors(node, node->shape(), budget, product);
  return product;
}

Value multiply(Builder& out, const std::vector<Factor>& factors, DType dtype) {
  Shape shape;
  for (const Factor& factor : factors) shape = joined(shape, factor.value->shape());
  std::vector<Factor> small, large;
  for (const Factor& factor : factors)
    (factor.value->shape() == shape ? large : small).push_back(factor);
  if (!small.empty())
    large.insert(large.begin() + (large.empty() || large[0].divides ? 0 : 1),
                 {in_turn(out, small, dtype)});
  return in_turn(out, large, dtype);
}

Value accumulate(Builder& out, Value sum, Value term, bool is_negative) {
  if (sum == nullptr) return is_negative ? out.apply(Op::Neg, {term}) : term;
  return out.apply(is_negative ? Op::Sub : Op::Add, {sum, term});
}

}  // namespace pto::jit
