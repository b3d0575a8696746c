// Leaves SSA form: what loops carry and branches yield moves to variables. Sweeps are then ordered
// around variables as they are around tensors, which makes a swap right and an update in place.
#include "jit/ir/rewriter.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit {
namespace {

class Demoter final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Value rewrite(Value node) override {
    if (node->results.empty()) return copy(node);
    Node owner = remapped(node);
    std::vector<int> variables;
    for (const Value result : node->results) variables.push_back(out.add_variable(result->type));

    if (node->op == Op::For) {
      set_all(variables, std::span{node->operands}.subspan(kBoundsPerAxis));
      owner.operands.resize(kBoundsPerAxis);
    }
    for (const Region& region : node->regions) {
      if (node->op == Op::For) {
        open_loop(node);
        get_all(variables, std::span{region.parameters}.subspan(1));
      } else {
        out.open_region();
      }
      rewrite_nodes(region);
      set_all(variables, region.yields);
      owner.regions.push_back(out.close_region());
    }
    const Value added = out.add(std::move(owner));
    get_all(variables, node->results);
    return added;
  }

  void set_all(const std::vector<int>& variables, std::span<const Value> olds) {
    for (std::size_t k = 0; k < variables.size(); ++k) out.set(variables[k], mapped(olds[k]));
  }

  void get_all(const std::vector<int>& variables, std::span<const Value> olds) {
    for (std::size_t k = 0; k < variables.size(); ++k) map(olds[k], out.get(variables[k]));
  }
};

}  // namespace

Program demote_carried(const Program& program) { return Demoter{program}.run(); }

}  // namespace pto::jit
