// Turns a schedule into Sweep nodes. A value that several sweeps need is either held in a variable
// by the first of them or recomputed by each, as the target's capacities decide.
#include <algorithm>
#include <set>

#include "jit/ir/rewriter.hpp"
#include "jit/passes/passes.hpp"
#include "jit/passes/schedule.hpp"

namespace pto::jit {
namespace {

struct SweepContents {
  std::vector<Value> inputs;    ///< Tiles read from variables.
  std::vector<Value> computed;  ///< Operands before their users.
  std::vector<Value> held;      ///< Computed tiles written to variables.
};

/// Decides what each sweep computes, reads and holds.
class Planner {
 public:
  Planner(const Program& program, const Schedule& schedule, const Capacities& capacities)
      : program_(program),
        schedule_(schedule),
        capacities_(capacities),
        uses_(count_uses(program)),
        first_(program),
        seen_by_(program) {
    plan(program.body);
  }

  [[nodiscard]] const SweepContents& contents(const Step& sweep) const {
    return contents_.at(&sweep);
  }

 private:
  /// The first computation of a value among the sweeps that are sure to have run.
  struct Computation {
    SweepContents* sweep = nullptr;
    int cost = 0;
    int private_bytes = 0;  ///< Per element, of the loads that nothing else uses.
    bool is_held = false;
    int repeats = 0;  ///< How many later sweeps compute it again.
  };

  /// A region that `is_rare` is not worth holding more for than the loads.
  void plan(const Region& region, bool is_rare = false) {
    std::vector<Value> introduced;
    for (const Step& step : schedule_.steps.at(&region)) {
      if (step.node != nullptr) {
        for (const Region& inner : step.node->regions)
          plan(inner, is_rare || step.node->attributes.is_fallback);
        continue;
      }
      SweepContents& sweep = contents_[&step];
      Retention retention = capacities_(element_capacity(program_, step.domain));
      if (is_rare) retention.hold_cost = kHugeCost;
      spared_ = find_spared(step.roots, retention);
      for (const Value root : step.roots) {
        compute(root, sweep, retention, introduced);
        if (schedule_.kept[root]) hold(root);
      }
    }
    for (const Value value : introduced) first_[value] = {};
  }

  void compute(Value node, SweepContents& sweep, const Retention& retention,
               std::vector<Value>& introduced) {
    seen_by_[node] = &sweep;
    Computation here{&sweep, own_cost(node), node->op == Op::Load ? bytes_of(node->dtype()) : 0};
    for (const Value operand : node->operands) {
      if (operand->is_scalar()) continue;
      if (seen_by_[operand] != &sweep) {
        if (is_reduction(operand->op) ||
            (is_worth_holding(operand, retention) && !spared_.contains(operand))) {
          if (!is_reduction(operand->op)) hold(operand);
          seen_by_[operand] = &sweep;
          sweep.inputs.push_back(operand);
        } else {
          compute(operand, sweep, retention, introduced);
        }
      }
      const Computation& input = first_[operand];
      if (input.is_held) continue;
      here.cost = std::min(here.cost + input.cost, kHugeCost);
      here.private_bytes += uses_[operand] == 1 ? input.private_bytes : 0;
    }
    sweep.computed.push_back(node);
    if (first_[node].sweep != nullptr) {
      ++first_[node].repeats;
    } else if (is_lazy(node)) {
      first_[node] = here;
      introduced.push_back(node);
    }
  }

  /// The values that a sweep would have held for it, but that are a few cheap steps from the
  /// others.
  [[nodiscard]] std::set<Value> find_spared(std::vector<Value> pending,
                                            const Retention& retention) const {
    std::set<Value> at_hand;
    while (!pending.empty()) {
      const Value node = pending.back();
      pending.pop_back();
      for (const Value operand : node->operands)
        if (!operand->is_scalar() && at_hand.insert(operand).second && !is_reduction(operand->op) &&
            !is_worth_holding(operand, retention))
          pending.push_back(operand);
    }
    std::set<Value> spared;
    for (const Value value : at_hand) {
      std::vector<Value> steps;
      if (is_worth_holding(value, retention) && follows_from(at_hand, value, steps))
        spared.insert(steps.begin(), steps.end());
    }
    return spared;
  }

  bool follows_from(const std::set<Value>& at_hand, Value value, std::vector<Value>& steps) const {
    constexpr std::size_t kMostSteps = 4;
    if (!is_elementwise(value->op) || own_cost(value) > 1 || first_[value].is_held ||
        steps.size() == kMostSteps)
      return false;
    steps.push_back(value);
    return std::ranges::all_of(value->operands, [&](Value operand) {
      return operand->shape() != value->shape() || at_hand.contains(operand) ||
             follows_from(at_hand, operand, steps);
    });
  }

  [[nodiscard]] bool is_worth_holding(Value value, const Retention& retention) const {
    const Computation& earlier = first_[value];
    if (earlier.sweep == nullptr || schedule_.transient[value] || is_positional(value))
      return false;
    if (earlier.is_held || value->op == Op::Scan || earlier.cost >= retention.hold_cost)
      return true;
    if (earlier.cost >= kLongChainCost && earlier.repeats >= kMostRepeats) return true;
    if (value->op == Op::Load && is_repeated(value)) return false;
    // Loads are held as they are, still packed, unless one value replaces several, or saves much
    // work.
    const bool saves_work = earlier.private_bytes * 2 >= bytes_of(value->dtype()) &&
                            earlier.cost >= kCostlyOperation && value->op != Op::Cast;
    return retention.hold_loads && (value->op == Op::Load ||
                                    earlier.private_bytes > bytes_of(value->dtype()) || saves_work);
  }

  void hold(Value value) {
    Computation& first = first_[value];
    if (!std::exchange(first.is_held, true)) first.sweep->held.push_back(value);
  }

  /// Whatever holding costs, each sweep of a long chain must not start again from its beginning.
  static constexpr int kLongChainCost = 16 * kCostlyOperation;
  static constexpr int kMostRepeats = 4;

  const Program& program_;
  const Schedule& schedule_;
  const Capacities& capacities_;
  NodeMap<int> uses_;
  NodeMap<Computation> first_;
  NodeMap<const SweepContents*> seen_by_;
  std::set<Value> spared_;  ///< For the sweep that is being planned.
  std::map<const Step*, SweepContents> contents_;
};

class SweepFormer final : public Rewriter {
 public:
  SweepFormer(const Program& program, const Capacities& capacities)
      : Rewriter(program, Folding::Off),
        schedule_(schedule(program, capacities)),
        planner_(program, schedule_, capacities),
        variable_(program) {}

 private:
  void rewrite_nodes(const Region& region) override {
    for (const Step& step : schedule_.steps.at(&region)) {
      if (step.node != nullptr)
        map(step.node, copy(step.node));
      else
        add_sweep(step);
    }
  }

  /// In a sweep every read precedes every write, so an element may be updated in place.
  void add_sweep(const Step& step) {
    const SweepContents& contents = planner_.contents(step);
    out.set_site(step.roots[0]->site);
    out.open_region();
    for (const Value input : contents.inputs) map(input, out.get(variable_[input]));
    for (const Value node : contents.computed)
      if (is_lazy(node)) map(node, copy(node));
    for (const Value value : contents.held)
      out.set(variable_[value] = out.add_variable(value->type), mapped(value));
    for (const Value root : step.roots) {
      if (is_lazy(root)) continue;
      if (root->op == Op::Panel) {
        out.set(variable_[root] = out.add_variable(root->type), mapped(root->operands[0]));
        continue;
      }
      Node sink = remapped(root);
      if (is_reduction(root->op))
        sink.attributes.index = variable_[root] = out.add_variable(root->type);
      out.add(std::move(sink));
    }
    out.add({Op::Sweep, {DType::Bool, step.domain}, {}, {}, {}, {out.close_region()}});
    for (const Value root : step.roots)
      if (root->is_scalar() || root->op == Op::Panel) map(root, out.get(variable_[root]));
  }

  Schedule schedule_;
  Planner planner_;
  NodeMap<int> variable_;
};

}  // namespace

Program form_sweeps(const Program& program, const Capacities& capacities) {
  return SweepFormer{program, capacities}.run();
}

}  // namespace pto::jit
