#include "jit/ir/build_ssa.hpp"

#include <map>
#include <set>

#include "jit/ir/rewriter.hpp"

namespace pto::jit {
namespace {

class SsaBuilder final : public Rewriter {
 public:
  explicit SsaBuilder(const Program& recorded)
      : Rewriter(recorded, Folding::Off), current_(recorded.variables.size()) {
    out.declarations().variables.clear();
  }

 private:
  Value rewrite(Value node) override {
    switch (node->op) {
      case Op::Get:
        if (current_[node->index()] == nullptr)
          fail(source.signature->kernel, node->site,
               "a variable is read before every path has assigned it; give it a value where it is "
               "declared");
        return current_[node->index()];
      case Op::Set: return current_[node->index()] = mapped(node->operands[0]);
      case Op::For: return rewrite_loop(node);
      case Op::If: return rewrite_branch(node);
      case Op::Jvp:
      case Op::Vjp: return rewrite_derivative(node);
      default: return copy(node);
    }
  }

  static std::set<int> assigned_in(Value owner) {
    std::set<int> variables;
    for (const Region& region : owner->regions)
      for (const Value set : find_all(region, Op::Set)) variables.insert(set->index());
    return variables;
  }

  Value rewrite_loop(Value loop) {
    const std::set<int> assigned = assigned_in(loop);
    Node result = remapped(loop);
    const Region& body = loop->regions[0];
    std::vector<int> carried;
    open_loop(loop);
    for (const Value parameter : std::span{body.parameters}.subspan(1))
      map(parameter, out.add_parameter(remapped(parameter)));
    for (const int variable : assigned) {
      Value& value = current_[variable];
      if (value == nullptr) continue;
      const auto position = static_cast<int>(result.operands.size()) - kBoundsPerAxis;
      result.operands.push_back(value);
      value = out.add_parameter({Op::Carried, value->type, {}, {position}});
      carried.push_back(variable);
    }
    rewrite_nodes(body);
    std::vector<Value> yields = mapped(body.yields);
    for (const int variable : carried) yields.push_back(current_[variable]);
    result.regions.push_back(out.close_region(yields));
    return finish(loop, std::move(result), assigned, carried);
  }

  Value rewrite_branch(Value branch) {
    const std::set<int> assigned = assigned_in(branch);
    std::map<int, Value> before;
    for (const int variable : assigned) before[variable] = current_[variable];
    Node result = remapped(branch);
    std::vector<std::map<int, Value>> after;
    for (const Region& arm : branch->regions) {
      out.open_region();
      rewrite_nodes(arm);
      result.regions.push_back(out.close_region(mapped(arm.yields)));
      for (auto& [variable, value] : after.emplace_back(before))
        std::swap(value, current_[variable]);
    }

    std::vector<int> merged;
    for (const int variable : assigned) {
      if (after[0][variable] == nullptr || after[1][variable] == nullptr) continue;
      merged.push_back(variable);
      for (const int arm : {0, 1}) result.regions[arm].yields.push_back(after[arm][variable]);
    }
    return finish(branch, std::move(result), assigned, merged);
  }

  /// Variables numbered below its `target` were declared before it.
  Value rewrite_derivative(Value node) {
    const Region& body = node->regions[0];
    Node result = remapped(node);
    const int first_own = std::exchange(result.attributes.target, 0);
    out.open_region();
    for (const Value parameter : body.parameters)
      map(parameter, out.add_parameter(remapped(parameter)));
    rewrite_nodes(body);

    const std::set<int> assigned = assigned_in(node);
    std::vector<Value> yields = mapped(body.yields);
    std::vector<int> escaping;
    for (const int variable : assigned) {
      if (variable >= first_own || current_[variable] == nullptr) continue;
      escaping.push_back(variable);
      yields.push_back(current_[variable]);
    }
    result.regions.push_back(out.close_region(yields));
    return finish(node, std::move(result), assigned, escaping);
  }

  /// A variable that only some paths assign is left without a value.
  Value finish(Value old, Node owner, const std::set<int>& assigned,
               const std::vector<int>& yielded) {
    const Value added = out.add(std::move(owner));
    for (const int variable : assigned) current_[variable] = nullptr;
    auto result = added->results.begin();
    for (const Value earlier : old->results) map(earlier, *result++);
    for (const int variable : yielded) current_[variable] = *result++;
    return added;
  }

  std::vector<Value> current_;
};

}  // namespace

Program build_ssa(const Program& recorded) { return SsaBuilder{recorded}.run(); }

}  // namespace pto::jit
