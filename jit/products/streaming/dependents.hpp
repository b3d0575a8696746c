// What depends on the products that have one named extent, and where that dependence ends.
#pragma once

#include <optional>

#include "jit/products/slicer.hpp"

namespace pto::jit::streaming {

namespace compose = detail::compose;

/// A reduction along the extent, a product that sums over it, or a store: what a loop can do a
/// slice at a time.
struct Consumer {
  Value node;
  std::size_t position;  ///< Of the operand that is streamed.
  Axis axis;             ///< Of that operand.

  [[nodiscard]] Value tile() const { return node->operands[position]; }
  /// The other factor of a product, which spans the extent along the other axis.
  [[nodiscard]] Value partner() const { return node->operands[1 - position]; }
  [[nodiscard]] bool is_product() const { return node->op == Op::MatMul; }
  [[nodiscard]] bool is_store() const { return writes_tensor(node->op); }
  /// How it adds up its trips, unless it is a store.
  [[nodiscard]] Op combiner() const { return is_product() ? Op::Add : node->attributes.combiner; }
  /// How many elements count, unless it is a store, once regions are spelled.
  [[nodiscard]] Value count() const { return tile()->operands[axis == Axis::Rows ? 1 : 2]; }
};

class Dependents {
 public:
  Dependents(const Program& traced, Size dim);

  [[nodiscard]] Size dim() const { return dim_; }
  [[nodiscard]] bool spans(Value tile) const {
    return tile->shape().rows == dim_ || tile->shape().cols == dim_;
  }
  /// The one axis along which `tile` has the extent.
  [[nodiscard]] std::optional<Axis> axis_of(Value tile) const;
  /// Whether it depends on such a product in any way.
  [[nodiscard]] bool depends(Value value) const { return entries_[value].depends; }
  /// Whether it does through something that needs all of the extent, such as a row's maximum.
  [[nodiscard]] bool waits(Value value) const { return entries_[value].waits; }
  /// Whether its slices are computed from slices of such a product.
  [[nodiscard]] bool is_streamed(Value tile) const { return entries_[tile].is_streamed; }
  [[nodiscard]] const std::optional<Consumer>& consumer(Value node) const {
    return entries_[node].consumer;
  }
  /// The product `sum`, after those that it starts from directly.
  [[nodiscard]] std::vector<Consumer> terms_of(const Consumer& sum) const;

 private:
  struct Entry {
    bool depends = false;
    bool waits = false;
    bool is_streamed = false;
    bool is_remade = false;  ///< Its slices need no whole tile.
    std::optional<Consumer> consumer;
  };

  void visit(const Region& region);
  void classify(Value node);
  [[nodiscard]] std::optional<Consumer> as_consumer(Value node) const;

  const Program& program_;
  Size dim_;
  NodeMap<Entry> entries_;
};

/// What a value is, but for its valid region.
Value plain(Value value);
/// The vector or scalar that `tile` repeats along `axis`; null if it is not so made.
Value repeated_along(Value tile, Axis axis);
/// Whether every element is `number`.
bool is_everywhere(Value tile, double number);

Term valid_everywhere(const Term& tile);
/// `tile`, of which the first `count` elements along `axis` are valid.
Term with_count(const Term& tile, Axis axis, const Term& count);
/// Adds `node` again, on other operands and in the shape that they broadcast to.
Term applied_to(Value node, std::vector<Term> operands);
/// Whether `node` may leave out valid terms of a sum. A derivative's Mask only keeps padding out.
inline bool is_choice(Value node) {
  return node->op == Op::Select || (node->op == Op::Mask && !node->is_derived);
}
/// For such a node that gives zero in place of its operand at `position`: where `chosen` holds
/// and that operand is kept.
Term chosen_by(const Node& choice, std::size_t position, const Term& chosen);

}  // namespace pto::jit::streaming
