#include "jit/passes/schedule.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "jit/ir/access.hpp"

namespace pto::jit {
namespace {

// Time cycles through four phases. Every node takes the earliest time of its phase, and tile work
// with one time and one domain is a sweep. Scalar and control nodes of one time keep their order.
enum Phase : std::uint8_t { kScalar, kTile, kFeed, kControl, kPhaseCount };

Phase usual_phase(Value node) {
  // Or the tile work that needs its result would miss the next sweep.
  if (node->attributes.is_fallback) return kScalar;
  if (!node->regions.empty() || node->op == Op::LoadPanel || node->op == Op::Accumulate ||
      node->op == Op::SortRows)
    return kControl;
  return is_scalar(domain_of(node)) ? kScalar : kTile;
}

NodeMap<Phase> assign_phases(const Program& program, const Capacities& capacities) {
  std::set<int> sums;
  for (const Value product : find_all(program.body, Op::Accumulate)) sums.insert(product->index());
  NodeMap<Phase> phases{program};
  walk(program.body, [&](Value node) {
    const bool feeds =
        node->op == Op::Panel || (node->op == Op::Set && sums.contains(node->index()));
    phases[node] = feeds && capacities(element_capacity(program, node->shape())).feeds_last
                       ? kFeed
                       : usual_phase(node);
  });
  return phases;
}

bool is_swept(Phase phase) { return phase == kTile || phase == kFeed; }

bool is_variable_access(Value node) { return node->op == Op::Get || writes_variable(node->op); }
bool is_observable(Value node) { return node->op == Op::Check || node->op == Op::Print; }
bool is_read(Value node) { return reads_tensor(node->op) || node->op == Op::Get; }

/// What `later` needs of `earlier`: nothing, to follow it element by element, or to wait for it.
enum class Order : std::uint8_t { Free, PerElement, After };

Order order_between(Value earlier, Value later) {
  if (is_access(earlier->op) && is_access(later->op)) {
    if (!may_conflict(earlier, later)) return Order::Free;
    return later->op != Op::Load && same_elements(earlier, later) ? Order::PerElement
                                                                  : Order::After;
  }
  if (is_variable_access(earlier) && is_variable_access(later)) {
    if (earlier->index() != later->index() || (is_read(earlier) && is_read(later)))
      return Order::Free;
    return later->op == Op::Set ? Order::PerElement : Order::After;
  }
  // A sort works on several tensors, which are not told apart.
  if (later->op == Op::SortRows && earlier->op == Op::Store) return Order::After;
  if (earlier->op == Op::SortRows && later->op == Op::Load) return Order::After;
  // A check guards the accesses after it, and a failing one follows the writes before it.
  if (is_observable(earlier)) return is_variable_access(later) ? Order::Free : Order::After;
  return writes_tensor(earlier->op) && later->op == Op::Check ? Order::After : Order::Free;
}

/// An ordered operation, the node of a region that is or contains it, and the time of that node.
struct Effect {
  Value operation;
  Value owner;
  int time;
};

template <class Visit>
void for_ordered_operations(Value node, const Visit& visit) {
  walk(node, [&](Value operation) {
    if (has_effect(operation->op) || is_read(operation)) visit(operation);
  });
}

/// A few effects that stand for all those seen. Of one kind on one tensor or variable, only the
/// nearest in time can bind another, and of those only two: any that differ in their elements
/// already rule out following them element by element.
template <class IsNearer>
class Frontier {
 public:
  void add(const Effect& effect) {
    for (const int index : {effect.operation->index(), kAnyIndex}) {
      std::vector<Effect>& nearest = nearest_[index][effect.operation->op];
      if (nearest.empty() || IsNearer{}(effect.time, nearest[0].time))
        nearest = {effect};
      else if (nearest.size() == 1 && effect.time == nearest[0].time &&
               is_access(effect.operation->op) &&
               !same_elements(nearest[0].operation, effect.operation))
        nearest.push_back(effect);
    }
  }

  /// Visits those that could bind `operation`.
  template <class Visit>
  void for_rivals(Value operation, const Visit& visit) {
    for (const int index : {operation->index(), kAnyIndex})
      for (const auto& [op, nearest] : nearest_[index]) std::ranges::for_each(nearest, visit);
  }

 private:
  /// A check follows the writes to every tensor.
  static constexpr int kAnyIndex = -1;

  std::map<int, std::map<Op, std::vector<Effect>>> nearest_;
};

class RegionScheduler {
 public:
  RegionScheduler(const NodeMap<Phase>& phase, NodeMap<int>& time, NodeMap<int>& last_use,
                  NodeMap<bool>& kept)
      : phase_(phase), time_(time), last_use_(last_use), kept_(kept) {}

  std::vector<Step> run(const Region& region) {
    for (const Value node : region.nodes) place(node);
    for (const Value node : region.nodes | std::views::reverse) note_uses(node);

    std::map<int, std::vector<Step>> by_time;
    for (const Value node : region.nodes) {
      if (floats(node)) continue;
      std::vector<Step>& steps = by_time[time_[node]];
      if (!is_swept(phase_[node])) {
        steps.push_back({node});
        continue;
      }
      auto sweep = std::ranges::find(steps, domain_of(node), &Step::domain);
      if (sweep == steps.end()) sweep = steps.insert(sweep, {nullptr, domain_of(node)});
      sweep->roots.push_back(node);
    }
    std::vector<Step> ordered;
    for (const auto& [time, steps] : by_time)
      ordered.insert(ordered.end(), steps.begin(), steps.end());
    return ordered;
  }

 private:
  /// Whether the node has no step of its own, and goes wherever it is used.
  [[nodiscard]] bool floats(Value node) const {
    return is_lazy(node) && !kept_[node] && node->op != Op::Scan;
  }

  /// A sweep reduces and scans along one axis only, so that a back end can put that axis innermost,
  /// and it scans in one direction.
  bool suits_sweep(Value node, int time) {
    if (!is_reduction(node->op) && node->op != Op::Scan) return true;
    const Attributes& how = node->attributes;
    const std::pair sweep{time, domain_of(node)};
    return axes_.try_emplace(sweep, how.axis).first->second == how.axis &&
           (node->op != Op::Scan ||
            directions_.try_emplace(sweep, how.reversed).first->second == how.reversed);
  }

  /// Visits the nodes of this region that `node`, or anything inside it, uses.
  template <class Visit>
  static void for_inputs(Value node, const Visit& visit) {
    walk(node, [&](Value user) {
      for (const Value operand : user->operands)
        if (operand->depth == node->depth && operand->op != Op::Counter) visit(operand);
    });
  }

  /// The earliest time at which `later` sees the work of `earlier`.
  [[nodiscard]] int time_after(Value earlier, Value later, bool fusable) const {
    const bool needs_next_sweep = is_swept(phase_[earlier]) && is_swept(phase_[later]) && !fusable;
    return time_[earlier] + (needs_next_sweep ? 1 : 0);
  }

  /// A value that is computed where it is used is ready as soon as its inputs are.
  [[nodiscard]] int ready_time(Value node) const {
    return ready_.contains(node) ? ready_.at(node) : time_[node];
  }

  void place(Value node) {
    int time = 0;
    for_inputs(node, [&](Value input) {
      const bool is_fusable =
          is_lazy(input) && (input->shape() == domain_of(node) || is_positional(input));
      time = std::max(time, node->attributes.is_fallback ? ready_time(input)
                                                         : time_after(input, node, is_fusable));
      if (is_pure(node->op) && floats(node))
        ready_[node] = std::max(ready_[node], ready_time(input));
    });
    for_ordered_operations(node, [&](Value operation) {
      earlier_.for_rivals(operation, [&](const Effect& earlier) {
        if (const Order order = order_between(earlier.operation, operation); order != Order::Free)
          time = std::max(time, time_after(earlier.owner, node, order == Order::PerElement));
      });
    });

    while (time % kPhaseCount != phase_[node]) ++time;
    while (!suits_sweep(node, time)) time += kPhaseCount;
    time_[node] = time;
    for_ordered_operations(node, [&](Value operation) { earlier_.add({operation, node, time}); });
  }

  /// Runs backwards, so every user of `node` has been seen.
  void note_uses(Value node) {
    if (is_lazy(node) && is_read(node) && is_overwritten_while_needed(node)) kept_[node] = true;
    const int evaluated = floats(node) ? last_use_[node] : time_[node];
    for_inputs(node,
               [&](Value input) { last_use_[input] = std::max(last_use_[input], evaluated); });
    for_ordered_operations(node,
                           [&](Value operation) { later_.add({operation, node, time_[node]}); });
  }

  bool is_overwritten_while_needed(Value read) {
    bool is_overwritten = false;
    later_.for_rivals(read, [&](const Effect& later) {
      const Order order = order_between(read, later.operation);
      const bool in_step = order == Order::PerElement && later.owner == later.operation;
      is_overwritten |= order != Order::Free && later.time < last_use_[read] + (in_step ? 0 : 1);
    });
    return is_overwritten;
  }

  const NodeMap<Phase>& phase_;
  NodeMap<int>& time_;
  NodeMap<int>& last_use_;
  NodeMap<bool>& kept_;
  std::map<Value, int> ready_;
  Frontier<std::greater<>> earlier_;
  Frontier<std::less<>> later_;
  std::map<std::pair<int, Shape>, Axis> axes_;
  std::map<std::pair<int, Shape>, bool> directions_;
};

bool is_positional(Value node, int& budget) {
  if (node->is_scalar() || node->op == Op::Iota) return true;
  return --budget >= 0 && is_elementwise(node->op) && info(node->op).cost == detail::Cost::Cheap &&
         std::ranges::all_of(node->operands,
                             [&](Value operand) { return is_positional(operand, budget); });
}

/// Of computing each lazy tile from those that are kept. It is zero for one that cannot be kept.
NodeMap<int> find_costs_in_loops(const Program& program, const Schedule& schedule) {
  NodeMap<int> costs{program};
  walk(program.body, [&](Value node) {
    if (!is_lazy(node) || schedule.kept[node] || schedule.transient[node] || is_positional(node))
      return;
    int cost = std::max(own_cost(node), node->op == Op::Load ? kRepeatedLoad : 0);
    for (const Value operand : node->operands) cost += costs[operand];
    costs[node] = std::min(cost, kHugeCost);
  });
  return costs;
}

/// As `walk`, but for what hardly ever runs.
template <class Visit>
void walk_usual(const Region& region, const Visit& visit) {
  for (const Value node : region.nodes) {
    if (node->attributes.is_fallback) continue;
    visit(node);
    for (const Region& inner : node->regions) walk_usual(inner, visit);
  }
}

/// The tiles that a loop takes from outside are all alive at once, so they count as one.
void keep_across_loops(const Program& program, const Capacities& capacities, Schedule& schedule) {
  const std::vector<Value> loops = find_all(program.body, Op::For);
  if (loops.empty()) return;
  const NodeMap<int> costs = find_costs_in_loops(program, schedule);
  for (const Value loop : loops) {
    if (loop->operands[1]->facts.high < 2) continue;
    std::int64_t elements = 0;
    walk_usual(loop->regions[0], [&](Value user) {
      for (Value tile : user->operands) {
        if (tile->depth > loop->depth) continue;
        // A load is held as it is, still packed.
        if (tile->op == Op::Cast && tile->operands[0]->op == Op::Load) tile = tile->operands[0];
        const std::int64_t with_it =
            std::min(elements, kLargestSpan) +
            std::min(element_capacity(program, tile->shape()), kLargestSpan);
        if (schedule.kept[tile] || costs[tile] < capacities(with_it).loop_hold_cost) continue;
        schedule.kept[tile] = true;
        elements = with_it;
      }
    });
  }
}

}  // namespace

int own_cost(Value node) {
  if (node->op == Op::Load) return is_contiguous(node) ? 0 : kCostlyOperation;
  if (node->op == Op::Get) return 0;
  if (node->op == Op::Scan) return kCostlyOperation;
  return info(node->op).cost == detail::Cost::Costly ? kCostlyOperation : 1;
}

bool is_positional(Value node) {
  int budget = 3;
  return !node->is_scalar() && is_positional(node, budget);
}

Schedule schedule(const Program& program, const Capacities& capacities) {
  Schedule result{{}, NodeMap<bool>{program}, NodeMap<bool>{program}};
  walk(program.body, [&](Value node) {
    result.transient[node] = node->op == Op::RunningMax;
    for (const Value operand : node->operands) {
      result.transient[node] |= is_lazy(node) && result.transient[operand];
      if (is_lazy(operand) && operand->shape() != domain_of(node) && !is_positional(operand))
        result.kept[operand] = true;
    }
  });
  keep_across_loops(program, capacities, result);

  const NodeMap<Phase> phases = assign_phases(program, capacities);
  NodeMap<int> time{program};
  NodeMap<int> last_use{program};
  for_each_region(program, [&](const Region& region) {
    result.steps[&region] = RegionScheduler{phases, time, last_use, result.kept}.run(region);
  });
  return result;
}

}  // namespace pto::jit
