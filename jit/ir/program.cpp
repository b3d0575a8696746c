#include "jit/ir/program.hpp"

namespace pto::jit {

NodeMap<int> count_uses(const Program& program) {
  NodeMap<int> uses{program};
  walk(program.body, [&](Value node) {
    for (const Value operand : node->operands) ++uses[operand];
    for (const Region& region : node->regions)
      for (const Value yield : region.yields) ++uses[yield];
  });
  return uses;
}

std::vector<Value> find_all(const Region& region, Op op) {
  std::vector<Value> found;
  walk(region, [&](Value node) {
    if (node->op == op) found.push_back(node);
  });
  return found;
}

}  // namespace pto::jit
