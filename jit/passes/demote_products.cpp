// Makes each product accumulate into a variable. Where its result is bound for a variable anyway it
// takes that one, so a loop of matmul_acc updates one tile in place and copies nothing.
#include <algorithm>
#include <map>
#include <ranges>

#include "jit/ir/rewriter.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit {
namespace {

class ProductDemoter final : public Rewriter {
 public:
  explicit ProductDemoter(const Program& program) : Rewriter(program), destination_(program) {}

 private:
  void rewrite_nodes(const Region& region) override {
    choose_destinations(region);
    contents_.clear();
    Rewriter::rewrite_nodes(region);
    contents_.clear();
  }

  /// A variable may take its value early, if nothing reads or writes it in between.
  void choose_destinations(const Region& region) {
    std::map<int, Value> awaited;
    for (const Value node : region.nodes | std::views::reverse) {
      if (node->op == Op::MatMul) {
        const auto found = std::ranges::find(awaited, node, &decltype(awaited)::value_type::second);
        const int variable = found != awaited.end() ? found->first : out.add_variable(node->type);
        destination_[node] = variable;
        awaited[variable] = node->operands[2];
      }
      walk(node, [&](Value inner) {
        if (inner->op == Op::Get || inner->op == Op::Set) awaited.erase(inner->index());
      });
      if (node->op == Op::Set) awaited[node->index()] = node->operands[0];
    }
  }

  Value rewrite(Value node) override {
    if (node->op == Op::Get) return contents_[node->index()] = copy(node);
    if (node->op == Op::Set) {
      assign(node->index(), mapped(node->operands[0]));
      return nullptr;
    }
    if (node->op != Op::MatMul) return copy(node);

    const int variable = destination_[node];
    const std::vector<Value> operands = mapped(node->operands);
    const bool overwrites = is_zero(operands[2]);
    if (!overwrites) assign(variable, operands[2]);
    out.add({Op::Accumulate,
             node->type,
             {operands[0], operands[1]},
             {.index = variable, .overwrites = overwrites}});
    return contents_[variable] = out.get(variable);
  }

  void assign(int variable, Value value) {
    if (std::exchange(contents_[variable], value) != value) out.set(variable, value);
  }

  NodeMap<int> destination_;
  std::map<int, Value> contents_;  ///< What each variable is known to hold at this point.
};

}  // namespace

Program demote_products(const Program& program) { return ProductDemoter{program}.run(); }

}  // namespace pto::jit
