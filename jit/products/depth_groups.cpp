#include "jit/products/depth_groups.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace pto::jit {
namespace {

/// Each chain, under its last product.
std::map<Value, ProductChain> find_chains(const Region& region, const NodeMap<int>& uses) {
  std::map<Value, ProductChain> chains;
  for (const Value product : region.nodes) {
    if (!has_named_depth(product)) continue;
    const Value start = product->operands[2];
    if (chains.contains(start) && uses[start] == 1 &&
        start->operands[0]->type == product->operands[0]->type)
      chains[product] = std::move(chains.extract(start).mapped());
    chains[product].push_back(product);
  }
  return chains;
}

bool have_common_factor(const ProductChain& first, const ProductChain& second) {
  return std::ranges::any_of(first, [&](Value a) {
    return std::ranges::any_of(second, [&](Value b) {
      return a->operands[0] == b->operands[0] || a->operands[1] == b->operands[1];
    });
  });
}

/// Holds back a loop, and whatever needs its results, in case a later chain can join it.
class Grouper {
 public:
  explicit Grouper(std::int64_t sum_bytes) : sum_bytes_(sum_bytes) {}

  void add(Value node) {
    if (has_effect(node->op) || !node->regions.empty()) release();
    const bool waits = needs_held(node);
    (waits ? held_steps_ : steps_).push_back({node});
    if (waits) held_.insert(node);
  }

  void add(const ProductChain& chain) {
    if (!can_join(chain)) {
      release();
      held_steps_.emplace_back();
    }
    held_steps_[0].chains.push_back(chain);
    held_.insert(chain.back());
    if (!has_room()) release();
  }

  std::vector<DepthStep> finish() {
    release();
    return std::move(steps_);
  }

 private:
  [[nodiscard]] bool needs_held(Value node) const {
    return std::ranges::any_of(node->operands, [&](Value used) { return held_.contains(used); });
  }

  [[nodiscard]] bool has_room() const {
    const std::vector<ProductChain>& chains = held_steps_[0].chains;
    const auto& [dtype, shape] = chains[0].back()->type;
    const std::int64_t bytes = shape.rows.number * shape.cols.number * bytes_of(dtype);
    return std::ssize(chains) < kMostChains && bytes * (std::ssize(chains) + 1) <= sum_bytes_;
  }

  [[nodiscard]] bool can_join(const ProductChain& chain) const {
    if (held_steps_.empty()) return false;
    const std::vector<ProductChain>& chains = held_steps_[0].chains;
    const Value first = chains[0].back();
    return chain.back()->type == first->type &&
           chain.back()->operands[0]->type == first->operands[0]->type &&
           std::ranges::none_of(chain, [&](Value product) { return needs_held(product); }) &&
           std::ranges::any_of(
               chains, [&](const ProductChain& other) { return have_common_factor(chain, other); });
  }

  void release() {
    std::ranges::move(held_steps_, std::back_inserter(steps_));
    held_steps_.clear();
    held_.clear();
  }

  /// Each adds a factor to a trip, which cannot grow shallower without end.
  static constexpr int kMostChains = 3;

  std::int64_t sum_bytes_;
  std::vector<DepthStep> steps_;
  std::vector<DepthStep> held_steps_;  ///< The loop comes first.
  std::set<Value> held_;
};

}  // namespace

bool has_named_depth(Value node) {
  return node->op == Op::MatMul && node->operands[0]->shape().cols.is_named() &&
         is_fixed(node->shape());
}

std::vector<DepthStep> group_by_depth(const Region& region, const NodeMap<int>& uses,
                                      std::int64_t sum_bytes) {
  const std::map<Value, ProductChain> chains = find_chains(region, uses);
  Grouper grouper{sum_bytes};
  for (const Value node : region.nodes) {
    if (!has_named_depth(node))
      grouper.add(node);
    else if (chains.contains(node))
      grouper.add(chains.at(node));
  }
  return grouper.finish();
}

}  // namespace pto::jit
