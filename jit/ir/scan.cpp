#include "jit/ir/scan.hpp"

#include <algorithm>
#include <set>
#include <tuple>

namespace pto::jit {

NodeMap<Value> find_first_siblings(const Program& program) {
  NodeMap<Value> firsts{program};
  const auto note = [&](const Region& region) {
    std::map<std::tuple<Op, std::vector<Value>, Shape, Axis, bool>, Value> seen;
    for (const Value node : region.nodes) {
      if (node->op != Op::Scan && node->op != Op::Sort) continue;
      const Attributes& how = node->attributes;
      firsts[node] =
          seen.try_emplace({node->op, node->operands, node->shape(), how.axis, how.reversed}, node)
              .first->second;
    }
  };
  note(program.body);
  walk(program.body, [&](Value node) { std::ranges::for_each(node->regions, note); });
  return firsts;
}

std::vector<Value> combiner_nodes(Value scan) {
  std::map<std::uint32_t, Value> reached;
  for (std::vector pending(results_of(scan).begin(), results_of(scan).end()); !pending.empty();) {
    const Value node = pending.back();
    pending.pop_back();
    if ((node->op == Op::Formal || is_elementwise(node->op)) &&
        reached.emplace(node->id, node).second)
      pending.insert(pending.end(), node->operands.begin(), node->operands.end());
  }
  std::set<Value> varying;
  std::vector<Value> nodes;
  for (const auto& [id, node] : reached) {
    const auto varies = [&](Value operand) { return varying.contains(operand); };
    if (node->op == Op::Formal || std::ranges::any_of(node->operands, varies))
      varying.insert(nodes.emplace_back(node));
  }
  return nodes;
}

bool is_running_sum(Value scan) {
  const Value result = results_of(scan)[0];
  return tiles_of(scan).size() == 1 && result->op == Op::Add &&
         result->operands[0]->op == Op::Formal && result->operands[1]->op == Op::Formal &&
         result->operands[0]->index() != result->operands[1]->index();
}

}  // namespace pto::jit
