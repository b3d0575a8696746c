#include "backends/sim/lower/occupancy.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

namespace pto::jit::sim {
namespace {

void add_run(std::map<std::int64_t, std::int64_t>& runs, std::int64_t begin, std::int64_t end) {
  auto next = runs.upper_bound(end);
  while (next != runs.begin() && std::prev(next)->second >= begin) {
    --next;
    begin = std::min(begin, next->first);
    end = std::max(end, next->second);
    next = runs.erase(next);
  }
  runs.emplace_hint(next, begin, end);
}

}  // namespace

template <class Visit>
void Occupancy::descend(Period life, Period period, int number, const Visit& visit) {
  if (life.last < period.first || period.last < life.first) return;
  const bool is_within = life.first <= period.first && period.last <= life.last;
  visit(nodes_[number], is_within);
  if (is_within) return;
  const int middle = std::midpoint(period.first, period.last);
  descend(life, {period.first, middle}, 2 * number, visit);
  descend(life, {middle + 1, period.last}, (2 * number) + 1, visit);
}

std::int64_t Occupancy::take(Period life, std::int64_t bytes) {
  if (bytes == 0) return 0;
  std::vector<const Runs*> obstacles;
  descend(life, whole_, 1, [&](const Node& node, bool is_within) {
    obstacles.push_back(is_within ? &node.at_times : &node.throughout);
  });

  std::int64_t address = 0;
  for (std::int64_t tried = -1; tried != address;) {
    tried = address;
    for (const Runs* runs : obstacles)
      if (const auto above = runs->lower_bound(address + bytes); above != runs->begin())
        address = std::max(address, std::prev(above)->second);
  }

  descend(life, whole_, 1, [&](Node& node, bool is_within) {
    add_run(node.at_times, address, address + bytes);
    if (is_within) add_run(node.throughout, address, address + bytes);
  });
  return address;
}

}  // namespace pto::jit::sim
