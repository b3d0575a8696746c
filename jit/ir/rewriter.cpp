#include "jit/ir/rewriter.hpp"

namespace pto::jit {

Rewriter::Rewriter(const Program& source, Folding folding) : Rewriter(source, source, folding) {}

Rewriter::Rewriter(const Program& source, Declarations declarations, Folding folding)
    : source(source), out(std::move(declarations), folding), mapping_(source) {}

Program Rewriter::run() {
  rewrite_nodes(source.body);
  return out.finish();
}

std::vector<Value> Rewriter::mapped(const std::vector<Value>& old) const {
  std::vector<Value> values;
  values.reserve(old.size());
  for (const Value value : old) values.push_back(mapped(value));
  return values;
}

Node Rewriter::remapped(Value node) const {
  return {node->op, node->type, mapped(node->operands), node->attributes, node->site};
}

void Rewriter::rewrite_nodes(const Region& region) {
  for (const Value node : region.nodes) {
    out.follow(node);
    map(node, rewrite(node));
  }
}

Value Rewriter::as_written_if(Value condition, Value node, Value otherwise) {
  Node branch{Op::If, {}, {condition}, {.is_fallback = true}};
  out.open_region();
  branch.regions.push_back(out.close_region({copy(node)}));
  out.open_region();
  branch.regions.push_back(out.close_region({otherwise}));
  return out.add(std::move(branch))->results[0];
}

void Rewriter::open_loop(Value loop) {
  out.open_region();
  for (const Value parameter : loop->regions[0].parameters)
    if (parameter->op == Op::Counter) map(parameter, out.add_parameter(remapped(parameter)));
}

void Rewriter::take_arm(Value branch, bool condition) {
  const Region& taken = branch->regions[condition ? 0 : 1];
  rewrite_nodes(taken);
  for (const Value old : branch->results) map(old, mapped(taken.yields[old->index()]));
}

Value Rewriter::copy(Value node) {
  Node result = remapped(node);
  if (node->op == Op::If && out.folds() && result.operands[0]->op == Op::Constant) {
    take_arm(node, !is_constant(result.operands[0], 0));
    return nullptr;
  }

  for (const Region& region : node->regions) {
    out.open_region();
    for (const Value parameter : region.parameters)
      map(parameter, out.add_parameter(remapped(parameter)));
    rewrite_nodes(region);
    result.regions.push_back(out.close_region(mapped(region.yields)));
  }
  const Value added = out.add(std::move(result));
  for (const Value old : node->results) map(old, added->results[old->index()]);
  return added;
}

}  // namespace pto::jit
