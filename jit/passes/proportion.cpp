#include "jit/passes/proportion.hpp"

#include <algorithm>
#include <set>

namespace pto::jit {
namespace {

/// A longer chain is left alone, so that a search from each of its nodes stays short.
constexpr int kDeepestTerm = 10;

/// The operands through which `node` may be proportional to something.
std::span<const Value> scalable_operands(Value node) {
  const std::span<const Value> operands = node->operands;
  switch (node->op) {
    case Op::Add:
    case Op::Sub:
    case Op::Mul:
    case Op::Fma: return operands;
    case Op::Neg:
    case Op::Div: return operands.first(1);
    case Op::Select: return operands.subspan(1);
    case Op::Mask: return operands.last(1);
    default: return {};
  }
}

}  // namespace

std::optional<Proportion> Proportion::find(Value expression, const Key& key) {
  std::set<Value> seen = {expression};
  std::vector level = {expression};
  for (int depth = 0; depth <= kDeepestTerm; ++depth) {
    for (const Value node : std::exchange(level, {})) {
      Proportion found;
      found.expression_ = expression;
      found.key_ = key(node);
      if (found.key_ != nullptr && found.follow(expression, key, 0)) return found;
      std::ranges::copy_if(scalable_operands(node), std::back_inserter(level),
                           [&](Value operand) { return seen.insert(operand).second; });
    }
  }
  return std::nullopt;
}

bool Proportion::follow(Value node, const Key& key, int depth) {
  if (!ways_.contains(node)) {
    const bool is_factor = key(node) == key_;
    const unsigned followed =
        is_factor || depth == kDeepestTerm ? 0 : followed_operands(node, key, depth + 1);
    ways_[node] = is_factor || followed != 0 ? std::optional{followed} : std::nullopt;
  }
  return ways_[node].has_value();
}

unsigned Proportion::followed_operands(Value node, const Key& key, int depth) {
  const auto bit = [&](int position) {
    return follow(node->operands[position], key, depth) ? 1U << position : 0;
  };
  const auto one_factor = [&] { return bit(0) != 0 ? 1 : bit(1); };
  const auto both = [](unsigned a, unsigned b) { return a != 0 && b != 0 ? a | b : 0; };
  switch (node->op) {
    case Op::Neg:
    case Op::Div: return bit(0);
    case Op::Mul: return one_factor();
    case Op::Add:
    case Op::Sub: return both(bit(0), bit(1));
    case Op::Fma: return both(one_factor(), bit(2));
    case Op::Mask:
      return is_zero(payload_of(node)) ? bit(static_cast<int>(node->operands.size()) - 1) : 0;
    case Op::Select: {
      const unsigned arms = is_zero(node->operands[1]) || is_zero(node->operands[2])
                                ? bit(1) | bit(2)
                                : both(bit(1), bit(2));
      // A derivative is zero where its exponential is, whatever maximum that is taken against.
      const Value condition = node->operands[0];
      if (arms == 0 || !node->is_derived || condition->op != Op::Ne ||
          !is_zero(condition->operands[1]) || condition->operands[0] != key_ || key(key_) != key_)
        return arms;
      ways_[condition->operands[0]] = 0;
      ways_[condition] = 1;
      return arms | 1;
    }
    default: return 0;
  }
}

std::vector<Value> Proportion::weights() const {
  std::vector<Value> found;
  std::set<Value> seen;
  for (std::vector pending = {expression_}; !pending.empty();) {
    const Value node = pending.back();
    pending.pop_back();
    const unsigned followed = ways_.at(node).value();
    if (followed == 0 || !seen.insert(node).second) continue;
    for (std::size_t k = 0; k < node->operands.size(); ++k)
      ((followed >> k & 1) != 0 ? pending : found).push_back(node->operands[k]);
  }
  return found;
}

Value Proportion::rebuilt(Builder& out, const Map& replace, const Map& mapped) const {
  std::map<Value, Value> built;
  const Map build = [&](Value node) {
    if (built.contains(node)) return built[node];
    const unsigned followed = ways_.at(node).value();
    if (followed == 0) return built[node] = out.broadcast(replace(node), node->shape());
    Node copy{node->op, node->type, {}, node->attributes};
    for (std::size_t k = 0; k < node->operands.size(); ++k)
      copy.operands.push_back(((followed >> k & 1) != 0 ? build : mapped)(node->operands[k]));
    return built[node] = out.add(std::move(copy));
  };
  return build(expression_);
}

}  // namespace pto::jit
