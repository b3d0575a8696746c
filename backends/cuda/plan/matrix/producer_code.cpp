#include "backends/cuda/plan/matrix/producer_code.hpp"

#include <algorithm>
#include <set>

namespace pto::jit::cuda {
namespace {

class ProducerCode {
 public:
  explicit ProducerCode(const Program& program) : known(program), program_(program) {
    // A loop can carry what is unknown back to an earlier read.
    for (std::size_t before = ~std::size_t{0}; before != unknown_variables_.size();) {
      before = unknown_variables_.size();
      visit(program.body, true);
    }
  }

  NodeMap<bool> known;

 private:
  void visit(const Region& region, bool is_reached) {
    for (const Value parameter : region.parameters) known[parameter] = is_reached;
    for (const Value node : region.nodes) {
      known[node] =
          is_reached && needs_only_operands(node) &&
          std::ranges::all_of(node->operands, [&](Value operand) { return known[operand]; });
      if (!known[node] && (writes_variable(node->op) || is_reduction(node->op)))
        unknown_variables_.insert(node->index());
      for (const Region& inner : node->regions) visit(inner, known[node]);
    }
  }

  [[nodiscard]] bool needs_only_operands(Value node) const {
    switch (node->op) {
      case Op::Grid:
      case Op::For:
      case Op::If:
      case Op::Check:
      case Op::LoadPanel: return true;
      case Op::Load: return !program_.tensors[node->index()].written;
      case Op::Get:
      case Op::Set: return !unknown_variables_.contains(node->index());
      default: return is_pure(node->op);
    }
  }

  const Program& program_;
  std::set<int> unknown_variables_;
};

}  // namespace

std::optional<NodeMap<bool>> find_producer_code(const Program& planned) {
  NodeMap<bool> known = ProducerCode{planned}.known;
  for (const Op needed : {Op::LoadPanel, Op::Check})
    for (const Value node : find_all(planned.body, needed))
      if (!known[node]) return std::nullopt;
  return known;
}

}  // namespace pto::jit::cuda
