#include "backends/cuda/plan/matrix/dependences.hpp"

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

}  // namespace pto::jit::cuda
