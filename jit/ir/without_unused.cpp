#include "jit/ir/without_unused.hpp"

#include <ranges>

#include "jit/ir/rewriter.hpp"

namespace pto::jit {
namespace {

class UnusedDropper final : public Rewriter {
 public:
  UnusedDropper(const Program& traced, const std::function<bool(Value)>& may_go)
      : Rewriter(traced, Folding::Off), is_dead_(traced) {
    NodeMap<int> uses = count_uses(traced);
    for (const Node& node : *traced.nodes | std::views::reverse) {
      if (uses[&node] > 0 || !may_go(&node)) continue;
      is_dead_[&node] = true;
      for (const Value operand : node.operands) --uses[operand];
    }
  }

 private:
  Value rewrite(Value node) override { return is_dead_[node] ? nullptr : copy(node); }

  NodeMap<bool> is_dead_;
};

}  // namespace

Program without_unused(const Program& traced, const std::function<bool(Value)>& may_go) {
  return UnusedDropper{traced, may_go}.run();
}

}  // namespace pto::jit
