#include "backends/cuda/plan/matrix/actions.hpp"

#include <algorithm>

#include "backends/cuda/plan/matrix/dependences.hpp"
#include "backends/cuda/plan/matrix/rotation.hpp"

namespace pto::jit::cuda {
namespace {

using Kind = Action::Kind;

/// Each of a region's LoadPanels, by the node of the region that uses it last.
std::multimap<Value, Value> find_last_uses(const Region& region) {
  std::map<Value, Value> last_user;
  for (const Value node : region.nodes)
    walk(node, [&](Value user) {
      for (const Value operand : user->operands) last_user[operand] = node;
    });
  std::multimap<Value, Value> loads;
  for (const Value node : region.nodes)
    if (node->op == Op::LoadPanel && last_user.contains(node)) loads.emplace(last_user[node], node);
  return loads;
}

class RegionPlanner {
 public:
  RegionPlanner(const Pipeline& pipeline, Actions& all, const Region& region, Running busy = {})
      : pipeline_(pipeline), all_(all), region_(region), busy_(std::move(busy)) {
    if (pipeline.producer_code) last_uses_ = find_last_uses(region);
  }

  /// Returns what is still running at the end.
  Running plan(Value loop = nullptr, const std::optional<Rotation>& rotation = {}) {
    for (const Value node : region_.nodes) {
      if (can_be_put_off(node))
        put_off_.insert(node);
      else if (!rotation && loop != nullptr && sweeps_line(node))
        lines_.push_back(node);
      else if (rotation && node == rotation->first)
        issue_rotated(loop, *rotation);
      else if (!rotation || node != rotation->last)
        run_after_lines(node);
    }
    run_lines();
    if (loop == nullptr || (!rotation && sweeps_last_sum())) await_all();
    all_.of_region[&region_] = std::move(actions_);
    return busy_;
  }

 private:
  [[nodiscard]] bool can_be_put_off(Value node) const {
    return is_pure(node->op) || (node->op == Op::LoadPanel && pipeline_.producer_code);
  }

  /// If such a product ran on into the next trip, the assembler would run every product alone.
  [[nodiscard]] bool sweeps_last_sum() const {
    const std::vector<Value> products = find_all(region_, Op::Accumulate);
    return !products.empty() && std::ranges::any_of(find_all(region_, Op::Sweep), [&](Value sweep) {
      return touches(sweep, {products.back()->index()});
    });
  }

  /// Such a sweep has little to do but wait for what it loads.
  static bool sweeps_line(Value node) {
    return node->op == Op::Sweep && (node->shape().rows.is_one() || node->shape().cols.is_one());
  }

  void run_lines() {
    for (const Value sweep : std::exchange(lines_, {})) run(sweep);
  }

  void run_after_lines(Value node) {
    const auto is_needed = [&](Value sweep) { return touches(sweep, variables_of(node)); };
    if (!all_.asynchronous.contains(node) || std::ranges::any_of(lines_, is_needed)) run_lines();
    run(node);
  }

  void run_inputs(Value node) {
    walk(node, [&](Value user) {
      // Only the producers need a panel's address.
      if (user->op == Op::LoadPanel && pipeline_.producer_code) return;
      for (const Value input : user->operands) {
        if (put_off_.erase(input) == 0) continue;
        run_inputs(input);
        actions_.push_back({Kind::Run, input});
      }
    });
  }

  void run(Value node) {
    run_inputs(node);
    if (all_.asynchronous.contains(node)) return issue(node);
    // A region starts with nothing of its own running, and the group's own loads reuse one slot.
    bool needs_quiet = touches(node, busy_.variables);
    walk(node, [&](Value inner) {
      needs_quiet |= inner->op == Op::Accumulate || inner->op == Op::LoadPanel;
    });
    if (needs_quiet) await_all();
    actions_.push_back({Kind::Run, node});
    if (node->op == Op::For)
      plan_loop(node);
    else if (node->op != Op::Sweep)
      for (const Region& inner : node->regions) RegionPlanner{pipeline_, all_, inner}.plan();
    if (!last_uses_.contains(node)) return;
    await_all();
    hand_back(Kind::Release, node);
  }

  void issue(Value product) {
    actions_.push_back({Kind::Run, product});
    await_earlier(product);
    // A ring of one slot cannot be filled again while a running product holds it.
    const auto [first, last] = last_uses_.equal_range(product);
    if (std::any_of(first, last,
                    [&](auto use) { return pipeline_.buffer_of(use.second)->stages == 1; })) {
      await_all();
      hand_back(Kind::Release, product);
    } else {
      hand_back(Kind::Retire, product);
    }
  }

  void issue_rotated(Value loop, const Rotation& rotation) {
    run_inputs(rotation.first);
    issue(rotation.first);
    const Running first_alone = busy_;
    actions_.push_back({Kind::IfLaterTrip, loop});
    issue_late(rotation.last, loop);
    await_earlier(rotation.last);
    hand_back(Kind::Retire, rotation.last);
    actions_.push_back({Kind::Else});
    actions_.push_back({Kind::Await, nullptr, 0, first_alone});
    actions_.push_back({Kind::End});
  }

  void issue_late(Value product, Value loop) {
    for (const Value factor : product->operands)
      if (factor->op == Op::LoadPanel && factor->depth > loop->depth)
        actions_.push_back({Kind::Run, factor});
    actions_.push_back({Kind::Run, product});
  }

  [[nodiscard]] std::optional<Rotation> rotation_of(Value loop) const {
    const auto is_asynchronous = [&](Value product) { return all_.asynchronous.contains(product); };
    const auto is_ring = [&](Value load) { return pipeline_.buffer_of(load)->stages > 1; };
    const bool suits =
        std::ranges::all_of(find_all(loop->regions[0], Op::Accumulate), is_asynchronous) &&
        std::ranges::all_of(find_all(loop->regions[0], Op::LoadPanel), is_ring);
    return suits ? find_rotation(loop) : std::nullopt;
  }

  void plan_loop(Value loop) {
    const std::optional<Rotation> rotation = rotation_of(loop);
    Running carried;
    for (std::size_t before = ~std::size_t{0}; before != carried.size();) {
      before = carried.size();
      carried.merge(RegionPlanner{pipeline_, all_, loop->regions[0], carried}.plan(loop, rotation));
    }
    busy_.merge(carried);
    if (!rotation) return;
    await_all();
    actions_.push_back({Kind::IfLoopRan, loop});
    issue_late(rotation->last, loop);
    actions_.push_back({Kind::Await, nullptr, 0, {variables_of(rotation->last), {}}});
    for (const Value factor : rotation->last->operands)
      if (factor->op == Op::LoadPanel && factor->depth > loop->depth)
        actions_.push_back({Kind::Release, factor});
    actions_.push_back({Kind::End});
  }

  /// Leaves only `product`, which has just been issued, running.
  void await_earlier(Value product) {
    Running finished = std::exchange(busy_, {variables_of(product), {}});
    if (finished.size() == 0) return;
    std::erase_if(finished.variables,
                  [&](int variable) { return busy_.variables.contains(variable); });
    actions_.push_back({Kind::Await, nullptr, 1, std::move(finished)});
  }

  void await_all() {
    if (busy_.size() > 0) actions_.push_back({Kind::Await, nullptr, 0, std::exchange(busy_, {})});
  }

  void hand_back(Kind kind, Value user) {
    for (auto [use, end] = last_uses_.equal_range(user); use != end; ++use) {
      actions_.push_back({kind, use->second});
      if (kind == Kind::Retire) busy_.retired.insert(use->second);
    }
  }

  const Pipeline& pipeline_;
  Actions& all_;
  const Region& region_;
  Running busy_;
  std::multimap<Value, Value> last_uses_;
  std::set<Value> put_off_;
  std::vector<Value> lines_;  ///< Sweeps that the next product may overtake.
  std::vector<Action> actions_;
};

}  // namespace

WgmmaObstacle find_wgmma_obstacle(Value product, const Layout& layout, const Pipeline& pipeline) {
  if (layout.fragments.warps % kWarpgroupWarps != 0) return WgmmaObstacle::FewRows;
  const std::optional<PanelLayout> left = pipeline.panel_of(product, 0);
  const std::optional<PanelLayout> right = pipeline.panel_of(product, 1);
  if (left && right && !is_half(left->dtype)) {
    if (!left->is_along_depth || !right->is_along_depth) return WgmmaObstacle::TurnedFactor;
    if (bytes_of(left->dtype) > 1 && !(left->rounds_to_tf32 && right->rounds_to_tf32))
      return WgmmaObstacle::UnroundedFactor;
  }
  constexpr int kOtherRegisters = 32;
  const std::int64_t registers =
      (round_up(product->shape().cols.number, kFragment) / 2) + kOtherRegisters;
  return registers <= pipeline.launch_registers ? WgmmaObstacle::None : WgmmaObstacle::WideSum;
}

Actions plan_actions(const Program& planned, const Layout& layout, const Pipeline& pipeline,
                     const Target& target) {
  Actions actions;
  if (layout.fragments.warps == 0) return actions;
  if (target.has_hopper_units())
    for (const Value product : find_all(planned.body, Op::Accumulate))
      if (find_wgmma_obstacle(product, layout, pipeline) == WgmmaObstacle::None)
        actions.asynchronous.insert(product);
  RegionPlanner{pipeline, actions, planned.body}.plan();
  return actions;
}

}  // namespace pto::jit::cuda
