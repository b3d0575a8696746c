#include "jit/passes/decisive.hpp"

#include "jit/ir/contributors.hpp"

namespace pto::jit {
namespace {

bool is_discontinuous(Value node) {
  if (!is_elementwise(node->op) || !is_float(node->operands.back()->dtype())) return false;
  return !is_float(node->dtype()) || node->op == Op::Floor || node->op == Op::Rint ||
         node->op == Op::Rem || node->op == Op::Bitcast;
}

}  // namespace

NodeMap<bool> find_decisive(const Program& program) {
  std::vector<Value> steps;
  walk(program.body, [&](Value node) {
    if (is_discontinuous(node) && !node->is_derived) steps.push_back(node);
  });
  return find_contributors(program, std::move(steps));
}

}  // namespace pto::jit
