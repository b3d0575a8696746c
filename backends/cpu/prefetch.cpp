#include "backends/cpu/prefetch.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>

#include "jit/ir/rewriter.hpp"

namespace pto::jit::cpu {
namespace {

class Prefetcher final : public Rewriter {
 public:
  Prefetcher(const Program& planned, const Machine& machine) : Rewriter(planned, Folding::Off), machine_(machine) {}

 private:
  Value rewrite(Value node) override {
    if (node->op == Op::Grid) counter_ = node->regions[0].parameters[0];
    return copy(node);
  }

  void rewrite_nodes(const Region& region) override {
    std::vector<Value> sweeps;
    std::vector<Value> accesses;
    for (const Value node : region.nodes) {
      if (node->op != Op::Sweep || !node->shape().rows.is_one() || counter_ == nullptr) continue;
      sweeps.push_back(node);
      for (const Value inner : node->regions[0].nodes)
        if (is_access(inner->op) && is_contiguous(inner) && std::ranges::none_of(accesses, [&](Value a) { return same_elements(a, inner); }))
          accesses.push_back(inner);
    }
    const char* plan = std::getenv("PF");
    std::string spec = plan ? plan : "";
    for (const Value node : region.nodes) {
      auto it = std::ranges::find(sweeps, node);
      if (it == sweeps.end() || sweeps.size() < 2) { map(node, rewrite(node)); continue; }
      std::vector<Node> extra;
      for (std::size_t k = 0; k + 2 < spec.size(); k += 3) {
        if (spec[k] - '0' != it - sweeps.begin() || std::size_t(spec[k + 1] - '0') >= accesses.size()) continue;
        const Value a = accesses[spec[k + 1] - '0'];
        const Value offset = spec[k + 2] == 'n' ? next(offset_of(a)) : mapped(offset_of(a));
        extra.push_back({Op::Prefetch, a->type, {offset}, {a->index()}});
      }
      Node sweep = remapped(node);
      out.open_region();
      for (Node& e : extra) out.add(e);
      Rewriter::rewrite_nodes(node->regions[0]);
      sweep.regions.push_back(out.close_region());
      out.add(sweep);
    }
  }

  Value next(Value value) {
    if (value == counter_) return out.apply(Op::Add, {mapped(value), out.integer(1)});
    if (value->depth < counter_->depth) return mapped(value);
    Node node{value->op, value->type, {}, value->attributes};
    for (const Value operand : value->operands) node.operands.push_back(next(operand));
    return out.add(node);
  }

  const Machine& machine_;
  Value counter_ = nullptr;
};

}  // namespace

Program add_prefetches(const Program& planned, const Machine& machine) { return Prefetcher{planned, machine}.run(); }

}  // namespace pto::jit::cpu
