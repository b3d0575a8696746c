#include "backends/sim/machine.hpp"

#include <algorithm>
#include <deque>

namespace pto::jit::sim {

const Path* Machine::path(Space from, Space to) const {
  const auto found = std::ranges::find_if(
      paths, [&](const Path& path) { return path.from == from && path.to == to; });
  return found == paths.end() ? nullptr : &*found;
}

std::vector<Space> Machine::route(Space from, Space to) const {
  std::map<Space, std::vector<Space>> routes = {{from, {}}};
  for (std::deque<Space> frontier = {from}; !frontier.empty(); frontier.pop_front()) {
    for (const Path& path : paths) {
      if (path.from != frontier.front() || routes.contains(path.to)) continue;
      (routes[path.to] = routes[path.from]).push_back(path.to);
      frontier.push_back(path.to);
    }
  }
  return routes[to];
}

bool Machine::has_vector_type(DType dtype) const {
  return std::ranges::find(vector_types, dtype) != vector_types.end();
}

const VectorCost& Machine::vector_cost(std::string_view instruction) const {
  const auto found = vector_costs.find(instruction);
  return found != vector_costs.end() ? found->second : vector_costs.at("default");
}

}  // namespace pto::jit::sim
