#include "backends/cuda/plan/matrix/read_panels.hpp"

#include <algorithm>
#include <set>

#include "backends/cuda/plan/matrix/fragments.hpp"
#include "jit/ir/access.hpp"
#include "jit/ir/rewriter.hpp"

namespace pto::jit::cuda {
namespace {

class PanelReader final : public Rewriter {
 public:
  explicit PanelReader(const Program& planned) : Rewriter(planned, Folding::Off), panels_(planned) {
    for (const Value product : find_all(planned.body, Op::Accumulate)) {
      sums_.insert(product->index());
      for (const Value factor : product->operands)
        if (factor->op == Op::Get) factors_.insert(factor->index());
    }
    for (const Value loop : find_all(planned.body, Op::For))
      for (const Value sweep : find_all(loop->regions[0], Op::Sweep))
        if (starts_factor(sweep)) sweeps_.insert(sweep);
  }

 private:
  /// A sweep that waits for a product has that time to load in.
  [[nodiscard]] bool starts_factor(Value sweep) const {
    const auto has = [&](Op op, const std::set<int>& variables) {
      return std::ranges::any_of(sweep->regions[0].nodes, [&](Value node) {
        return node->op == op && variables.contains(node->index());
      });
    };
    return has(Op::Set, factors_) && !has(Op::Get, sums_);
  }

  [[nodiscard]] bool suits_panel(Value load) const {
    const auto is_long = [&](Axis axis) { return load->shape()[axis].number >= kFragment; };
    const auto is_unit = [&](Axis axis) { return is_constant(stride_of(load, axis), 1); };
    return !is_indexed(load) && !source.tensors[load->index()].written &&
           is_zero(payload_of(load)) && bytes_of(load->dtype()) <= 4 &&
           std::ranges::all_of(kAxes, is_long) && std::ranges::any_of(kAxes, is_unit);
  }

  Value rewrite(Value node) override {
    if (panels_[node] != nullptr) return out.add({Op::ReadPanel, node->type, {panels_[node]}});
    if (!sweeps_.contains(node)) return copy(node);
    for (const Value load : find_all(node->regions[0], Op::Load))
      if (suits_panel(load))
        panels_[load] = out.add(
            {Op::LoadPanel, load->type, mapped(load->operands), {load->index()}, load->site});
    return copy(node);
  }

  std::set<int> sums_;
  std::set<int> factors_;
  std::set<Value> sweeps_;
  NodeMap<Value> panels_;
};

}  // namespace

Program read_through_panels(const Program& planned) { return PanelReader{planned}.run(); }

}  // namespace pto::jit::cuda
