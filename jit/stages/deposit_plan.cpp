#include "jit/stages/deposit_plan.hpp"

#include <algorithm>
#include <ranges>

namespace pto::jit {
namespace {

using Way = DepositPlan::Way;

bool moves_with(Value deposit, Value counter) {
  return std::ranges::any_of(offsets_of(deposit),
                             [&](Value offset) { return depends_on(offset, counter); });
}

std::vector<Value> all_counters(const Place& place) {
  std::vector<Value> counters = place.counters_of(Op::Grid);
  std::ranges::copy(place.counters_of(Op::For), std::back_inserter(counters));
  return counters;
}

/// Those that the deposit moves with.
std::vector<Value> moving_counters(const Place& place) {
  std::vector<Value> counters = all_counters(place);
  std::erase_if(counters, [&](Value counter) { return !moves_with(place.access, counter); });
  return counters;
}

bool has_one_offset(Value deposit) {
  return std::ranges::all_of(offsets_of(deposit), &Node::is_scalar);
}

template <class Test>
bool all_pairs(const std::vector<Place>& deposits, const Test& test) {
  for (std::size_t later = 0; later < deposits.size(); ++later) {
    for (const Place& earlier : std::span{deposits}.first(later)) {
      std::vector<Value> counters = all_counters(earlier);
      std::ranges::copy(all_counters(deposits[later]), std::back_inserter(counters));
      if (!test(earlier, deposits[later], counters)) return false;
    }
  }
  return true;
}

bool can_store(Places& places, const std::vector<Place>& deposits) {
  return std::ranges::all_of(deposits,
                             [&](const Place& place) {
                               return has_one_offset(place.access) &&
                                      places.steps_apart(place.access, all_counters(place));
                             }) &&
         all_pairs(deposits, [&](const Place& a, const Place& b, std::span<const Value> counters) {
           return places.are_apart(a, b, counters);
         });
}

/// A total is written even where a branch or a loop keeps its deposit from being made, and its
/// offsets must then be ones that a store accepts.
bool is_storable(Places& places, const Place& place) {
  const Value deposit = place.access;
  const bool may_be_skipped = place.is_within(Op::If) || place.is_within(Op::For);
  const PerAxis<int> spanned = axes_as_total(*deposit);
  for (int axis = 0; const Value offset : offsets_of(deposit)) {
    const bool is_spanned = axis == spanned.rows || axis == spanned.cols;
    if ((may_be_skipped || deposit->attributes.clips) && offset->facts.low < 0) return false;
    if (may_be_skipped && !is_spanned && !places.starts_before_end(deposit, axis)) return false;
    ++axis;
  }
  return true;
}

bool can_total(Places& places, const std::vector<Place>& deposits) {
  const auto suits = [&](const Place& place) {
    const Attributes& how = place.access->attributes;
    return place.is_within(Op::Grid) && how.indexed_axes == 0 && how.steps == Attributes{}.steps &&
           is_storable(places, place) && moves_like_a_total(place.access) &&
           places.steps_apart(place.access, moving_counters(place));
  };
  // Totals take no notice of branches.
  const auto stay_apart = [&](const Place& a, const Place& b, std::span<const Value> counters) {
    return (moving_counters(a).empty() && places.have_same_offsets(a.access, b.access)) ||
           places.are_apart({a.access, {}}, {b.access, {}}, counters);
  };
  return std::ranges::all_of(deposits, suits) && all_pairs(deposits, stay_apart);
}

/// Only for a single deposit, whose place is known outside the branches around it.
std::vector<const Region*> find_idle_arms(const std::vector<Place>& deposits) {
  if (deposits.size() != 1) return {};
  const Place& place = deposits[0];
  Copies copies;
  for (const Value counter : all_counters(place)) copies[counter] = compose::builder().integer(0);
  if (!std::ranges::all_of(offsets_of(place.access),
                           [&](Value offset) { return recompute(offset, copies).has_value(); }))
    return {};
  std::vector<const Region*> arms;
  for (const auto& [owner, region] : place.enclosures) {
    if (owner->op == Op::If)
      arms.push_back(&owner->regions[region == owner->regions.data() ? 1 : 0]);
    else if (!arms.empty())
      return {};
  }
  return arms;
}

/// How many elements along one axis of the tensor the deposit is sure to reach. Its places are
/// known not to overlap, so they leave no gap if their lengths add up to the distance that they
/// span.
Term reach_along(const Program& traced, const Place& place, int axis) {
  const Value deposit = place.access;
  const Value offset = deposit->operands[axis];
  const Term length = extent_along(deposit, axis);

  Copies first, last;
  Term all_lengths = length;
  for (const Value counter : all_counters(place)) {
    const std::optional<Term> trips = trips_of(counter);
    if (!depends_on(offset, counter)) continue;
    if (!trips || std::ranges::count_if(offsets_of(deposit), [&](Value other) {
                    return depends_on(other, counter);
                  }) > 1)
      return 0;
    const Term start = recompute(counter->operands[0], first).value();
    first[counter] = start.value();
    last[counter] =
        (start + ((*trips - 1) * recompute(counter->operands[2], last).value())).value();
    all_lengths = all_lengths * *trips;
  }
  const std::optional<Term> from = recompute(offset, first);
  const std::optional<Term> to = recompute(offset, last);
  if (!from || !to || deposit->attributes.steps[axis] != 1) return 0;
  const Term begin = minimum(*from, *to);
  const Term end = maximum(*from, *to) + length;
  const Term size =
      compose::extent_of(traced.signature->parameters[deposit->index()].extents[axis]);
  return where((all_lengths > 0) & (end - begin == all_lengths),
               clamp(end, size) - clamp(begin, size), 0);
}

}  // namespace

std::vector<DepositPlan> plan_deposits(const Program& traced) {
  Builder scratch{traced, Folding::On};
  const compose::Composing composing{scratch};
  Places places{traced};
  std::map<int, std::vector<Place>> writes = find_writes(traced);
  std::vector<DepositPlan> plans;
  for (int tensor = 0; tensor < std::ssize(traced.tensors); ++tensor) {
    if (!traced.tensors[tensor].is_sum) continue;
    DepositPlan plan{.tensor = tensor, .deposits = writes[tensor]};
    walk(traced.body,
         [&](Value node) { plan.is_read |= reads_tensor(node->op) && node->index() == tensor; });
    if (!plan.is_read && can_store(places, plan.deposits))
      plan.idle_arms = find_idle_arms(plan.deposits);
    else
      plan.way = !plan.is_read && can_total(places, plan.deposits) ? Way::Totals : Way::Atomics;

    for (const Place& place : plan.deposits)
      for (int axis = 0; const Value counter : place.counters_of(Op::Grid)) {
        if (!moves_with(place.access, counter)) plan.shared.insert(axis);
        ++axis;
      }
    plans.push_back(std::move(plan));
  }
  return plans;
}

PerAxis<int> axes_as_total(const Node& deposit) {
  const PerAxis<int>& own = deposit.attributes.tensor_axes;
  const auto rank = static_cast<int>(offsets_of(&deposit).size());
  return own.rows < 0 && own.cols < 0 ? PerAxis<int>{rank - 2, rank - 1} : own;
}

Term covers_tensor(const Program& traced, const DepositPlan& plan) {
  const Parameter& tensor = traced.signature->parameters[plan.tensor];
  Places places{traced};
  Term missing = 1;
  for (const Size size : tensor.extents) missing = missing * compose::extent_of(size);
  for (std::size_t k = 0; k < plan.deposits.size(); ++k) {
    const Place& place = plan.deposits[k];
    const bool is_counted =
        std::ranges::any_of(std::span{plan.deposits}.first(k), [&](const Place& earlier) {
          return places.have_same_offsets(earlier.access, place.access);
        });
    if (is_counted ||
        (plan.way == Way::Stores && place.is_within(Op::If) && plan.idle_arms.empty()))
      continue;
    Term reached = 1;
    // A total is written even by a grid with no iterations.
    for (const Value counter : plan.way == Way::Stores ? all_counters(place) : std::vector<Value>{})
      reached = reached * (trips_of(counter).value_or(0) > 0).as(DType::INT64);
    for (int axis = 0; axis < tensor.rank(); ++axis)
      reached = reached * reach_along(traced, place, axis);
    missing = missing - reached;
  }
  return missing == 0;
}

}  // namespace pto::jit
