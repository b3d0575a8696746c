#include "jit/ir/program.hpp"

namespace pto::jit {

std::int64_t element_capacity(const Declarations& program, const Shape& shape) {
  return capped_product(program.capacity(shape.rows), program.capacity(shape.cols), Facts{}.high);
}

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

Value parallel_iterations(const Program& planned) {
  const std::vector<Value> grids = find_all(planned.body, Op::Grid);
  return grids.empty() || prints(planned) ? nullptr : grids[0]->operands[1];
}

}  // namespace pto::jit
