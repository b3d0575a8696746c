#include "backends/cuda/plan/matrix/share_panels.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "backends/cuda/plan/matrix/fragments.hpp"
#include "jit/ir/access.hpp"
#include "jit/ir/rewriter.hpp"

namespace pto::jit::cuda {
namespace {

/// Whether a panel has one layout, and no padding, whichever of its axes is summed.
bool can_be_turned(Value load) {
  const auto is_unit = [&](Axis axis) { return is_constant(stride_of(load, axis), 1); };
  return is_unit(Axis::Rows) != is_unit(Axis::Cols) && std::ranges::all_of(kAxes, [&](Axis axis) {
           const std::int64_t extent = load->shape()[axis].number;
           return extent % kFragment == 0 && extent * bytes_of(load->dtype()) % kStepBytes == 0;
         });
}

bool are_transposes(Value a, Value b) {
  return a->index() == b->index() && offset_of(a) == offset_of(b) &&
         std::ranges::all_of(kAxes, [&](Axis axis) {
           return a->shape()[axis] == b->shape()[other(axis)] &&
                  window_of(a)[axis] == window_of(b)[other(axis)] &&
                  stride_of(a, axis) == stride_of(b, other(axis));
         });
}

class PanelSharer final : public Rewriter {
 public:
  explicit PanelSharer(const Program& planned) : Rewriter(planned, Folding::Off) {
    for (const Value product : find_all(planned.body, Op::Accumulate))
      left_factors_.insert(product->operands[0]);
  }

 private:
  void rewrite_nodes(const Region& region) override {
    std::vector<Value> owners;
    for (const Value load : region.nodes) {
      if (load->op != Op::LoadPanel || left_factors_.contains(load) || !can_be_turned(load))
        continue;
      const auto owner =
          std::ranges::find_if(owners, [&](Value other) { return are_transposes(other, load); });
      if (owner == owners.end()) {
        owners.push_back(load);
      } else {
        owner_of_[load] = *owner;
        shared_.insert(*owner);
      }
    }
    Rewriter::rewrite_nodes(region);
  }

  Value rewrite(Value node) override {
    if (owner_of_.contains(node)) return mapped(owner_of_[node]);
    if (shared_.contains(node)) {
      // Each axis is now summed by some product.
      Node load = remapped(node);
      load.attributes.may_overrun = {false, false};
      return out.add(std::move(load));
    }
    if (node->op != Op::Accumulate || !owner_of_.contains(node->operands[1])) return copy(node);
    Node product = remapped(node);
    product.attributes.transposes_right = true;
    return out.add(std::move(product));
  }

  std::set<Value> left_factors_;
  std::set<Value> shared_;
  std::map<Value, Value> owner_of_;
};

}  // namespace

Program share_panels(const Program& planned) { return PanelSharer{planned}.run(); }

}  // namespace pto::jit::cuda
