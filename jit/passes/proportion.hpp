// Expressions that are one factor times something else, however they are spelled: `e * u`,
// `e * u + e * v` and `where(c, -e, 0)` are all proportional to e.
#pragma once

#include <functional>
#include <map>

#include "jit/ir/builder.hpp"

namespace pto::jit {

class Proportion {
 public:
  /// What a node is a factor of, such as itself or its divisor; null if it is no factor.
  using Key = std::function<Value(Value)>;
  using Map = std::function<Value(Value)>;

  /// Finds a key for which every term of `expression` has a factor.
  static std::optional<Proportion> find(Value expression, const Key& key);

  [[nodiscard]] Value key() const { return key_; }
  /// What the factors are multiplied by, or chosen by.
  [[nodiscard]] std::vector<Value> weights() const;
  /// The expression with `replace` of each factor in its place, and `mapped` of all else.
  Value rebuilt(Builder& out, const Map& replace, const Map& mapped) const;

 private:
  bool follow(Value node, const Key& key, int depth);
  [[nodiscard]] unsigned followed_operands(Value node, const Key& key, int depth);

  Value expression_ = nullptr;
  Value key_ = nullptr;
  /// For each node on the way to a factor, a bit for each operand that leads on; none at a factor.
  std::map<Value, std::optional<unsigned>> ways_;
};

}  // namespace pto::jit
