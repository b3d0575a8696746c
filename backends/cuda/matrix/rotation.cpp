#include "backends/cuda/matrix/rotation.hpp"

#include <algorithm>

namespace pto::jit::cuda {

std::set<int> variables_of(Value product) {
  std::set<int> variables{product->index()};
  for (const Value factor : product->operands)
    if (factor->op == Op::Get) variables.insert(factor->index());
  return variables;
}

bool touches(Value node, const std::set<int>& variables) {
  // Such a Get only names a factor, and its product does the reading.
  if (node->op == Op::Get) return false;
  bool found = false;
  walk(node, [&](Value inner) {
    found |= (inner->op == Op::Get || inner->op == Op::Set) && variables.contains(inner->index());
    if (inner->op != Op::Accumulate) return;
    for (const int variable : variables_of(inner)) found |= variables.contains(variable);
  });
  return found;
}

std::optional<Rotation> find_rotation(Value loop) {
  const std::vector<Value>& body = loop->regions[0].nodes;
  const std::vector<Value> products = find_all(loop->regions[0], Op::Accumulate);
  if (products.size() < 2) return std::nullopt;
  const auto first = std::ranges::find(body, products.front());
  const auto last = std::ranges::find(body, products.back());
  if (first == body.end() || last == body.end()) return std::nullopt;

  const std::set<int> late = variables_of(*last);
  const auto needs_last = [&](Value node) { return touches(node, late); };
  const auto shares_load = [&](Value product) {
    return product != *last && std::ranges::any_of(product->operands, [&](Value factor) {
             return factor->depth > loop->depth && std::ranges::count((*last)->operands, factor) > 0;
           });
  };
  const bool is_fed = std::any_of(first, last, [&](Value node) {
    return node->op != Op::Accumulate && needs_last(node);
  });
  if (!is_fed || std::any_of(body.begin(), first + 1, needs_last) ||
      std::any_of(last + 1, body.end(), needs_last) || std::ranges::any_of(products, shares_load))
    return std::nullopt;
  return Rotation{*first, *last};
}

}  // namespace pto::jit::cuda
