// Removes what cannot affect the outcome: dead nodes, and carried values that are dead or never
// change.
#include <algorithm>

#include "jit/ir/contributors.hpp"
#include "jit/ir/rewriter.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit {
namespace {

NodeMap<bool> find_live(const Program& program) {
  std::vector<Value> effects;
  walk(program.body, [&](Value node) {
    if (has_effect(node->op)) effects.push_back(node);
  });
  return find_contributors(program, std::move(effects));
}

class Pruner final : public Rewriter {
 public:
  explicit Pruner(const Program& program) : Rewriter(program), live_(find_live(program)) {}

 private:
  Value rewrite(Value node) override {
    if (!live_[node]) return nullptr;
    if (node->op == Op::For) return rewrite_loop(node);
    if (node->op == Op::If) return rewrite_branch(node);
    return copy(node);
  }

  Value rewrite_loop(Value node) {
    const Region& body = node->regions[0];
    Node loop = remapped(node);
    loop.operands.resize(kBoundsPerAxis);
    std::vector<Value> kept;
    open_loop(node);
    for (const Value result : node->results) {
      if (!live_[result]) continue;
      const Value initial = node->operands[kBoundsPerAxis + result->index()];
      const Value parameter = body.parameters[1 + result->index()];
      const Value yield = body.yields[result->index()];
      if (yield == parameter || yield == initial) {
        map(parameter, mapped(initial));
        map(result, mapped(initial));
        continue;
      }
      loop.operands.push_back(mapped(initial));
      map(parameter,
          out.add_parameter({Op::Carried, result->type, {}, {static_cast<int>(kept.size())}}));
      kept.push_back(result);
    }
    loop.regions.push_back(close_keeping(body, kept));
    return finish(std::move(loop), kept);
  }

  Value rewrite_branch(Value node) {
    std::vector<Value> kept;
    std::ranges::copy_if(node->results, std::back_inserter(kept),
                         [&](Value result) { return live_[result]; });
    Node branch = remapped(node);
    if (branch.operands[0]->op == Op::Constant) return copy(node);
    for (const Region& arm : node->regions) {
      out.open_region();
      branch.regions.push_back(close_keeping(arm, kept));
    }
    return finish(std::move(branch), kept);
  }

  Region close_keeping(const Region& region, const std::vector<Value>& kept) {
    rewrite_nodes(region);
    std::vector<Value> yields;
    yields.reserve(kept.size());
    for (const Value result : kept) yields.push_back(mapped(region.yields[result->index()]));
    return out.close_region(std::move(yields));
  }

  Value finish(Node owner, const std::vector<Value>& kept) {
    const Value added = out.add(std::move(owner));
    for (const Value result : added->results) map(kept[result->index()], result);
    return added;
  }

  NodeMap<bool> live_;
};

}  // namespace

Program prune(const Program& program) { return Pruner{program}.run(); }

}  // namespace pto::jit
