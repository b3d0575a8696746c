#include "jit/ir/places.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

namespace pto::jit {
namespace {

void find_writes(const Region& region, std::vector<Place::Enclosure>& enclosures,
                 std::map<int, std::vector<Place>>& found) {
  for (const Value node : region.nodes) {
    if (writes_tensor(node->op)) found[node->index()].push_back({node, enclosures});
    for (const Region& inner : node->regions) {
      enclosures.push_back({node, &inner});
      find_writes(inner, enclosures, found);
      enclosures.pop_back();
    }
  }
}

bool depends_on_any(const Polynomial& polynomial, std::span<const Value> counters) {
  return polynomial.has([&](Value value) {
    return std::ranges::any_of(counters, [&](Value counter) { return depends_on(value, counter); });
  });
}

/// Named extents are not negative, and nothing is known of other values.
bool is_at_least(const Declarations& program, const Polynomial& a, const Polynomial& b) {
  const Polynomial excess = a - b;
  return !excess.has([&](Value value) {
    return value->op != Op::Argument || value->index() >= std::ssize(program.signature->dims);
  }) && std::ranges::all_of(excess.terms(), [](const auto& term) { return term.second > 0; });
}

/// Whether the two are in different arms of a branch that runs once for all values of `counters`.
bool exclude_each_other(const Place& a, const Place& b, std::span<const Value> counters,
                        bool are_alike) {
  const auto [in_a, in_b] = std::ranges::mismatch(
      a.enclosures, b.enclosures, {}, &Place::Enclosure::region, &Place::Enclosure::region);
  if (in_a == a.enclosures.end() || in_b == b.enclosures.end() || in_a->owner != in_b->owner)
    return false;
  const Value branch = in_a->owner;
  return std::ranges::none_of(counters, [&](Value counter) {
    return counter->depth <= branch->depth && !are_alike &&
           depends_on(branch->operands[0], counter);
  });
}

}  // namespace

std::vector<Value> Place::counters_of(Op loops) const {
  std::vector<Value> counters;
  for (const auto& [owner, region] : enclosures)
    if (owner->op == loops)
      std::ranges::copy_if(region->parameters, std::back_inserter(counters),
                           [](Value parameter) { return parameter->op == Op::Counter; });
  return counters;
}

bool Place::is_within(Op op) const {
  return std::ranges::any_of(enclosures,
                             [&](const Enclosure& enclosure) { return enclosure.owner->op == op; });
}

std::map<int, std::vector<Place>> find_writes(const Program& traced) {
  std::map<int, std::vector<Place>> found;
  std::vector<Place::Enclosure> enclosures;
  find_writes(traced.body, enclosures, found);
  return found;
}

/// What a loop or branch gives is taken to depend on every counter around it.
bool depends_on(Value value, Value counter) {
  std::set<Value> seen;
  for (std::vector pending{value}; !pending.empty();) {
    const Value node = pending.back();
    pending.pop_back();
    if (node->depth < counter->depth || !seen.insert(node).second) continue;
    if (node == counter || node->op == Op::Carried || node->op == Op::Result ||
        node->op == Op::FetchAdd)
      return true;
    pending.insert(pending.end(), node->operands.begin(), node->operands.end());
  }
  return false;
}

Polynomial Places::of(Size size) { return of(extents_.extent(size)); }

std::optional<Places::Stretch> Places::stretch(Value access, int axis) {
  const Attributes& how = access->attributes;
  if (how.is_indexed(axis) && !access->operands[axis]->is_scalar()) return std::nullopt;
  Stretch result{of(access->operands[axis]), 1};
  for (const Axis side : kAxes) {
    if (how.tensor_axes[side] != axis) continue;
    const Polynomial reach = (of(access->shape()[side]) - 1) * std::abs(how.steps[axis]);
    result = {how.steps[axis] < 0 ? result.first - reach : result.first, reach + 1};
  }
  return result;
}

/// They are like the digits of a number: each steps past all that those before it can reach.
std::vector<Value> Places::separated_along(const Stretch& stretch,
                                           std::span<const Value> counters) {
  std::vector<Value> pending;
  Polynomial rest = stretch.first;
  for (const Value counter : counters) {
    const Polynomial rate = stretch.first.coefficient_of(counter);
    if (rate.terms().empty()) continue;
    if (depends_on_any(rate, counters) || depends_on_any(of(counter->operands[0]), counters))
      return {};
    pending.push_back(counter);
    rest = rest - (rate * Polynomial{counter});
  }
  if (depends_on_any(rest, counters)) return {};

  std::vector<Value> all = pending;
  for (std::optional<Polynomial> covered = stretch.length; !pending.empty();) {
    const auto step_of = [&](Value counter) {
      return stretch.first.coefficient_of(counter) * of(counter->operands[2]);
    };
    const auto next = std::ranges::find_if(pending, [&](Value counter) {
      return covered && !depends_on_any(step_of(counter), counters) &&
             (is_at_least(traced_, step_of(counter), *covered) ||
              (all.size() == 1 && is_at_least(traced_, step_of(counter) * -1, *covered)));
    });
    if (next == pending.end()) return {};
    const Value counter = *next;
    pending.erase(next);
    const Polynomial span = of(counter->operands[1]) - of(counter->operands[0]);
    const double step = of(counter->operands[2]).constant().value_or(0);
    const bool ends_on_step =
        step == 1 || (step > 0 && std::fmod(span.constant().value_or(0.5), step) == 0);
    covered = ends_on_step && !depends_on_any(span, counters)
                  ? std::optional{span * stretch.first.coefficient_of(counter)}
                  : std::nullopt;
  }
  return all;
}

bool Places::steps_apart(Value access, std::span<const Value> counters) {
  std::vector<Value> pending;
  std::ranges::copy_if(counters, std::back_inserter(pending), [&](Value counter) {
    const std::optional<double> span =
        (of(counter->operands[1]) - of(counter->operands[0])).constant();
    const std::optional<double> step = of(counter->operands[2]).constant();
    return !span || !step || *span / *step > 1;
  });
  // Once an axis has told some counters apart, the other axes may take those as fixed.
  for (std::size_t before = 0; before != pending.size();) {
    before = pending.size();
    for (int axis = 0; axis < traced_.rank_of(access); ++axis)
      if (const std::optional<Stretch> along = stretch(access, axis))
        for (const Value counter : separated_along(*along, pending)) std::erase(pending, counter);
  }
  return pending.empty();
}

bool Places::have_same_offsets(Value a, Value b) {
  for (int axis = 0; axis < traced_.rank_of(a); ++axis)
    if (!(of(a->operands[axis]) - of(b->operands[axis])).terms().empty()) return false;
  return a->shape() == b->shape() && a->attributes.tensor_axes == b->attributes.tensor_axes &&
         a->attributes.steps == b->attributes.steps;
}

bool Places::starts_before_end(Value access, int axis) {
  const Value offset = access->operands[axis];
  const bool counts_up = offset->op == Op::Counter && offset->operands[2]->facts.low > 0;
  return is_at_least(traced_, of(traced_.signature->parameters[access->index()].extents[axis]),
                     counts_up ? of(offset->operands[1]) : of(offset) + 1);
}

bool Places::are_apart(const Place& a, const Place& b, std::span<const Value> counters) {
  if (exclude_each_other(a, b, counters, have_same_offsets(a.access, b.access))) return true;
  for (int axis = 0; axis < traced_.rank_of(a.access); ++axis) {
    const std::optional<Stretch> first = stretch(a.access, axis);
    const std::optional<Stretch> second = stretch(b.access, axis);
    if (!first || !second || depends_on_any(first->first, counters) ||
        depends_on_any(second->first, counters))
      continue;
    if (is_at_least(traced_, second->first, first->first + first->length) ||
        is_at_least(traced_, first->first, second->first + second->length))
      return true;
    // Such as the even and the odd columns.
    const int step = std::gcd(a.access->attributes.steps[axis], b.access->attributes.steps[axis]);
    if (std::fmod((first->first - second->first).constant().value_or(0), step) != 0) return true;
  }
  return false;
}

}  // namespace pto::jit
