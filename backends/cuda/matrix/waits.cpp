#include "backends/cuda/matrix/waits.hpp"

#include <algorithm>

namespace pto::jit::cuda {
namespace {

class WaitPlanner {
 public:
  WaitPlanner(const Program& program, const Pipeline& pipeline, Waits& waits)
      : pipeline_(pipeline), waits_(waits) {
    find_last_uses(program.body);
    finish(program.body);
  }

 private:
  void find_last_uses(const Region& region) {
    std::map<Value, Value> last_user;
    for (const Value node : region.nodes) {
      walk(node, [&](Value user) {
        for (const Value operand : user->operands)
          if (operand->op == Op::LoadPanel && operand->depth == node->depth)
            last_user[operand] = node;
      });
      for (const Region& inner : node->regions) find_last_uses(inner);
    }
    if (!pipeline_.foreseeable) return;
    for (const Value node : region.nodes)
      if (node->op == Op::LoadPanel) waits_.last_use[last_user.at(node)].push_back(node);
  }

  /// Whether `node` cannot start while products are running on `busy`.
  [[nodiscard]] bool must_wait(Value node, const Busy& busy) const {
    // A Get outside a sweep is a scalar's, or only names a factor.
    if (waits_.asynchronous.contains(node) || node->op == Op::Get) return false;
    bool conflicts = false;
    walk(node, [&](Value inner) {
      const bool is_variable_access = inner->op == Op::Get || inner->op == Op::Set;
      const bool fills_ring = inner == node && pipeline_.foreseeable;
      conflicts |= inner->op == Op::Accumulate || (inner->op == Op::LoadPanel && !fills_ring) ||
                   (is_variable_access && busy.contains(inner->index()));
    });
    return conflicts;
  }

  /// A ring of one slot cannot be filled again while a running product holds it.
  [[nodiscard]] bool must_finish(Value product) const {
    const auto released = waits_.last_use.find(product);
    return released != waits_.last_use.end() &&
           std::ranges::any_of(released->second,
                               [&](Value load) { return pipeline_.buffer_of(load)->stages == 1; });
  }

  Busy run(const Region& region, Busy busy) {
    for (const Value node : region.nodes) {
      waits_.before.erase(node);
      if (!busy.empty() && must_wait(node, busy)) waits_.before[node] = std::exchange(busy, {});
      if (waits_.asynchronous.contains(node)) {
        if (!busy.empty()) waits_.overlapping.insert(node);
        busy.insert(node->index());
        for (const Value factor : node->operands)
          if (factor->op == Op::Get) busy.insert(factor->index());
        if (must_finish(node)) waits_.after[node] = std::exchange(busy, {});
      } else if (node->op == Op::For) {
        run_loop(node);
      } else {
        for (const Region& inner : node->regions) finish(inner);
      }
    }
    return busy;
  }

  void run_loop(Value loop) {
    Busy carried;
    for (std::size_t before = ~std::size_t{0}; before != carried.size();) {
      before = carried.size();
      carried.merge(run(loop->regions[0], carried));
    }
    if (!carried.empty()) waits_.after[loop] = carried;
  }

  void finish(const Region& region) {
    if (Busy busy = run(region, {}); !busy.empty()) waits_.at_end[&region] = std::move(busy);
  }

  const Pipeline& pipeline_;
  Waits& waits_;
};

/// wgmma transposes nothing but 16-bit elements, and would truncate to TF32 rather than round.
bool suits_wgmma(Value product, const Pipeline& pipeline) {
  return std::ranges::all_of(product->operands, [&](Value factor) {
    return is_half(factor->dtype()) ||
           (bytes_of(factor->dtype()) == 1 && pipeline.buffer_of(factor)->panel.is_along_depth);
  });
}

}  // namespace

Waits plan_waits(const Program& planned, const Layout& layout, const Pipeline& pipeline,
                 const Target& target) {
  Waits waits;
  if (target.has_hopper_units() && layout.fragments.warps % kWarpgroupWarps == 0)
    for (const Value product : find_all(planned.body, Op::Accumulate))
      if (suits_wgmma(product, pipeline)) waits.asynchronous.insert(product);
  const WaitPlanner planner{planned, pipeline, waits};
  return waits;
}

}  // namespace pto::jit::cuda
