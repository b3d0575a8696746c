// The base of most passes: copies a program node by node, and lets a subclass replace some.
#pragma once

#include "jit/ir/builder.hpp"

namespace pto::jit {

class Rewriter {
 public:
  explicit Rewriter(const Program& source, Folding folding = Folding::On);
  /// For a result whose `declarations` extend or refine the source's.
  Rewriter(const Program& source, Declarations declarations, Folding folding);
  virtual ~Rewriter() = default;

  Program run();

 protected:
  /// Returns the new value of `node`; anything for a node without a result.
  virtual Value rewrite(Value node) { return copy(node); }

  /// The new value of an old one.
  [[nodiscard]] Value mapped(Value old) const { return mapping_[old]; }
  [[nodiscard]] std::vector<Value> mapped(const std::vector<Value>& old) const;
  void map(Value old, Value replacement) { mapping_[old] = replacement; }

  /// `node` on mapped operands and without its regions, not yet added.
  [[nodiscard]] Node remapped(Value node) const;
  /// Adds `node` on mapped operands, with its regions rewritten.
  Value copy(Value node);
  /// `node` as written where the scalar `condition` holds, and else its usual replacement.
  Value as_written_if(Value condition, Value node, Value otherwise);
  /// Rewrites a region's nodes into the open region. Its parameters are already mapped.
  virtual void rewrite_nodes(const Region& region);
  /// Replaces an If whose condition is known by one of its arms.
  void take_arm(Value branch, bool condition);
  /// Opens the body of a Grid or For, and maps its counters.
  void open_loop(Value loop);

  const Program& source;
  Builder out;

 private:
  NodeMap<Value> mapping_;
};

}  // namespace pto::jit
