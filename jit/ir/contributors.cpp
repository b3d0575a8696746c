#include "jit/ir/contributors.hpp"

#include <utility>

namespace pto::jit {
namespace {

/// What each node needs directly, but for the stores behind a load.
NodeMap<std::vector<Value>> find_needs(const Program& program) {
  NodeMap<std::vector<Value>> needs{program};
  walk(program.body, [&](Value node) {
    const auto used = node->op == Op::For ? kBoundsPerAxis : std::ssize(node->operands);
    needs[node].insert(needs[node].end(), node->operands.begin(), node->operands.begin() + used);
    for (const Region& region : node->regions) {
      for (const Value inner : region.nodes) needs[inner].push_back(node);
      for (const Value result : node->results)
        needs[result].insert(needs[result].end(), {node, region.yields[result->index()]});
    }
    if (node->op != Op::For) return;
    for (const Value result : node->results) {
      needs[result].push_back(node->operands[kBoundsPerAxis + result->index()]);
      needs[node->regions[0].parameters[1 + result->index()]].push_back(result);
    }
  });
  return needs;
}

}  // namespace

NodeMap<bool> find_contributors(const Program& program, std::vector<Value> roots) {
  const NodeMap<std::vector<Value>> needs = find_needs(program);
  std::vector<std::vector<Value>> stores(program.tensors.size());
  walk(program.body, [&](Value node) {
    if (writes_tensor(node->op)) stores[node->index()].push_back(node);
  });

  NodeMap<bool> contributes{program};
  for (std::vector<Value>& pending = roots; !pending.empty();) {
    const Value node = pending.back();
    pending.pop_back();
    if (std::exchange(contributes[node], true)) continue;
    pending.insert(pending.end(), needs[node].begin(), needs[node].end());
    if (reads_tensor(node->op))
      for (const Value store : std::exchange(stores[node->index()], {})) pending.push_back(store);
  }
  return contributes;
}

}  // namespace pto::jit
