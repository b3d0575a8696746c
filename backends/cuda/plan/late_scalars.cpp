#include "backends/cuda/plan/late_scalars.hpp"

#include <ranges>

#include "backends/cuda/plan/weights.hpp"

namespace pto::jit::cuda {
namespace {

class ScalarSinker {
 public:
  explicit ScalarSinker(const Program& planned) : places_(planned), needed_by_(planned) {
    survey(planned.body, nullptr);
  }

  RegionOrders run() {
    for (const Value node : listed_ | std::views::reverse) {
      const Value anchor = anchor_of(node);
      const auto note_operands = [&](Value user) {
        for (const Value operand : user->operands)
          needed_by_[operand] =
              needed_by_[operand] != nullptr ? first_of(needed_by_[operand], anchor) : anchor;
      };
      note_operands(node);
      for (const Region& region : node->regions)
        if (!orders_.contains(&region)) walk(region, note_operands);
    }

    std::map<Value, std::vector<Value>> anchored;
    for (const Value node : listed_) anchored[anchor_of(node)].push_back(node);
    for (auto& [region, order] : orders_)
      for (const Value node : region->nodes)
        order.insert(order.end(), anchored[node].begin(), anchored[node].end());
    return std::move(orders_);
  }

 private:
  struct Place {
    const Region* region = nullptr;
    Value owner = nullptr;
    std::size_t position = 0;  ///< In `listed_`.
  };

  void survey(const Region& region, Value owner) {
    orders_[&region];
    for (const Value node : region.nodes) {
      places_[node] = {&region, owner, listed_.size()};
      listed_.push_back(node);
      for (const Region& inner : node->regions)
        if (node->op != Op::Sweep && is_heavy(inner)) survey(inner, node);
    }
  }

  /// The node that `node` goes right before, or itself if it stays.
  [[nodiscard]] Value anchor_of(Value node) const {
    return is_pure(node->op) && needed_by_[node] != nullptr ? needed_by_[node] : node;
  }

  /// The latest node whose operands both `a` and `b` can see.
  [[nodiscard]] Value first_of(Value a, Value b) const {
    while (places_[a].region != places_[b].region) {
      Value& deeper = a->depth > b->depth ? a : b;
      deeper = places_[deeper].owner;
    }
    return places_[a].position < places_[b].position ? a : b;
  }

  std::vector<Value> listed_;  ///< The nodes of the regions that get an order, in program order.
  NodeMap<Place> places_;
  NodeMap<Value> needed_by_;
  RegionOrders orders_;
};

}  // namespace

RegionOrders order_scalars_late(const Program& planned) { return ScalarSinker{planned}.run(); }

}  // namespace pto::jit::cuda
