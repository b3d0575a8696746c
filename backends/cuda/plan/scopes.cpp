#include "backends/cuda/plan/scopes.hpp"

#include "backends/cuda/plan/late_scalars.hpp"
#include "backends/cuda/plan/weights.hpp"
#include "jit/ir/access.hpp"

namespace pto::jit::cuda {
namespace {

/// More parts to a scope would keep more records on the stack at once.
constexpr std::int64_t kMostParts = 8;

using Run = std::span<const Value>;

std::vector<Run> pack_into_runs(Run nodes) {
  std::vector<Run> runs;
  std::size_t begin = 0;
  int packed = 0;
  for (std::size_t end = 0; end < nodes.size(); ++end) {
    const int weight = weight_of(nodes[end]);
    if (packed > 0 && packed + weight > kStretchWeight) {
      runs.push_back(nodes.subspan(begin, end - begin));
      begin = end;
      packed = 0;
    }
    packed += weight;
  }
  runs.push_back(nodes.subspan(begin));
  return runs;
}

Scope* innermost_around(Scope* a, Scope* b) {
  while (a != b) {
    Scope*& deeper = a->depth > b->depth ? a : b;
    deeper = deeper->parent;
  }
  return a;
}

class ScopeFinder {
 public:
  explicit ScopeFinder(const Program& planned) : program_(planned), definers_(planned) {}

  Scopes run(bool has_products) {
    if (!has_products) orders_ = order_scalars_late(program_);
    note_region(program_.body, scopes_.all.front());
    walk(program_.body, [&](Value node) {
      share(node);
      for (const Region& region : node->regions)
        for (const Value counter : region.parameters) share(counter);
    });
    for (const auto& [variable, home] : scopes_.variable_homes)
      home->shared_variables.push_back(variable);
    return std::move(scopes_);
  }

 private:
  Scope& add_scope(Scope& parent) {
    const auto number = static_cast<int>(scopes_.all.size());
    return scopes_.all.emplace_back(Scope{number, parent.depth + 1, &parent});
  }

  template <class Note>
  void divide(const Region& region, Run nodes, Scope& parent, const Note& note) {
    Scope& scope = add_scope(parent);
    scopes_.divided[&region] = &scope;
    distribute(pack_into_runs(nodes), scope, note);
  }

  template <class Note>
  void distribute(std::span<const Run> runs, Scope& scope, const Note& note) {
    const auto share = static_cast<std::size_t>(ceil_div(std::ssize(runs), kMostParts));
    for (std::size_t first = 0; first < runs.size(); first += share) {
      Scope& part = add_scope(scope);
      scope.parts.push_back(&part);
      if (const std::size_t count = std::min(share, runs.size() - first); count > 1) {
        distribute(runs.subspan(first, count), part, note);
        continue;
      }
      part.nodes.assign(runs[first].begin(), runs[first].end());
      for (const Value node : part.nodes) note(node, part);
    }
  }

  void note_region(const Region& region, Scope& scope) {
    for (const Value counter : region.parameters) definers_[counter] = &scope;
    if (const auto order = orders_.find(&region); order != orders_.end())
      divide(region, order->second, scope, [&](Value node, Scope& part) { note_node(node, part); });
    else
      for (const Value node : region.nodes) note_node(node, scope);
  }

  void note_node(Value node, Scope& scope) {
    note_operands(node, scope);
    note_storage(node, scope);
    if (node->op == Op::Check)
      for (Scope* around = &scope; around != nullptr; around = around->parent)
        around->has_checks = true;
    for (const Region& region : node->regions) {
      if (node->op == Op::Sweep && is_heavy(region))
        note_heavy_sweep(region, scope);
      else
        note_region(region, scope);
    }
  }

  /// Only the loop over lanes is divided. Packs still move, and partial results merge, in `scope`.
  void note_heavy_sweep(const Region& body, Scope& scope) {
    divide(body, body.nodes, scope, [&](Value node, Scope& part) { note_operands(node, part); });
    for (const Value node : body.nodes) {
      note_storage(node, scope);
      if (is_pure(node->op)) continue;
      for (const Value operand : node->operands)
        if (operand->is_scalar()) note_use(operand, scope);
    }
  }

  void note_operands(Value node, Scope& scope) {
    definers_[node] = &scope;
    for (const Value operand : node->operands) {
      note_use(operand, scope);
      // A write may do its operand's cast itself, and a scaled sum its product.
      const bool may_absorb = has_effect(node->op) || node->op == Op::ScaledSum;
      if (may_absorb && !operand->is_scalar() &&
          (operand->op == Op::Cast || operand->op == Op::Mul))
        for (const Value inner : operand->operands) note_use(inner, scope);
    }
  }

  void note_use(Value value, Scope& scope) {
    if (value->op == Op::Constant || definers_[value] == &scope) return;
    scope.imports[value->id] = value;
    Scope*& home = scopes_.value_homes.try_emplace(value, definers_[value]).first->second;
    home = innermost_around(home, &scope);
  }

  void note_storage(Value node, Scope& scope) {
    if (is_access(node->op) || node->op == Op::Prefetch) scope.tensors.insert(node->index());
    if (node->op != Op::Get && node->op != Op::Set && !is_reduction(node->op)) return;
    scope.variables.insert(node->index());
    Scope* first = first_users_.try_emplace(node->index(), &scope).first->second;
    if (first == &scope) return;
    Scope*& home = scopes_.variable_homes.try_emplace(node->index(), first).first->second;
    home = innermost_around(home, &scope);
  }

  void share(Value value) {
    if (const auto home = scopes_.value_homes.find(value); home != scopes_.value_homes.end())
      home->second->shared_values.push_back(value);
  }

  const Program& program_;
  RegionOrders orders_;
  NodeMap<Scope*> definers_;
  std::map<int, Scope*> first_users_;  ///< Of each variable.
  Scopes scopes_;
};

}  // namespace

Scopes divide_into_scopes(const Program& planned, bool has_products) {
  return is_huge(planned) ? ScopeFinder{planned}.run(has_products) : Scopes{};
}

}  // namespace pto::jit::cuda
