// Appends nodes to a program. With folding on, each node is simplified, merged with an equal one
// and hoisted as it is added, so every pass sees and leaves canonical code.
#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "jit/ir/access.hpp"

namespace pto::jit {

enum class Folding : std::uint8_t { Off, On };

class Builder {
 public:
  Builder(Declarations declarations, Folding folding);

  /// Returns the node's value, which may be an older node; null for an effect that folded away.
  Value add(Node node);
  /// Like `add`, but in the outermost region that sees both `anchor` and the node's operands.
  Value add_beside(Value anchor, Node node);

  void open_region();
  /// Adds a Counter or Carried to the innermost open region.
  Value add_parameter(Node node);
  /// A Counter running from `start` to `stop` by `step`.
  Value add_counter(Value start, Value stop, Value step);
  Region close_region(std::vector<Value> yields = {});
  Program finish();

  [[nodiscard]] Declarations& declarations() { return program_; }
  [[nodiscard]] const Declarations& declarations() const { return program_; }
  [[nodiscard]] Value node(std::uint32_t id) const { return &(*program_.nodes)[id]; }
  [[nodiscard]] std::size_t node_count() const { return program_.nodes->size(); }
  [[nodiscard]] int depth() const { return static_cast<int>(open_.size()) - 1; }
  [[nodiscard]] const std::vector<Value>& open_parameters() const {
    return open_.back().region.parameters;
  }
  [[nodiscard]] bool folds() const { return folding_ == Folding::On; }
  int add_variable(const Type& type);

  /// Nodes added without a site of their own get this one.
  void set_site(const Site& site) { site_ = site; }
  /// Nodes added from now on belong to a derivative, or do not.
  void set_deriving(bool is_deriving) { is_deriving_ = is_deriving; }
  /// Nodes added from now on stand for `old`.
  void follow(Value old) {
    site_ = old->site;
    is_deriving_ = old->is_derived;
  }

  Value constant(DType dtype, Number number);
  Value real(DType dtype, double value);
  Value integer(std::int64_t value, DType dtype = DType::INT64);
  Value argument(int word, DType dtype = DType::INT64);
  Value extent(Size size);
  /// An element-wise operation, typed from its operands.
  Value apply(Op op, std::vector<Value> operands, Attributes attributes = {});
  Value select(Value mask, Value a, Value b) { return apply(Op::Select, {mask, a, b}); }
  Value cast(Value value, DType dtype, Op op = Op::Cast);
  /// The INT32 position of each element along `axis`, which must fit that type.
  Value iota(Axis axis, const Shape& shape);
  Value broadcast(Value value, const Shape& shape);
  Value reduce(Op combiner, Axis axis, Value tile, Value scratch = nullptr);
  Value mask(const Window& window, Value fill, Value tile);
  Value get(int variable);
  void set(int variable, Value value);
  void check(Value condition, std::string text, const std::vector<Value>& values);

  /// A loop that carries nothing. `body` is given its counter, which runs from zero to `count`.
  template <class Body>
  void repeat(Value count, const Body& body) {
    Node loop{Op::For, {}, {integer(0), count, integer(1)}};
    open_region();
    body(add_counter(loop.operands[0], count, loop.operands[2]));
    loop.regions.push_back(close_region());
    add(std::move(loop));
  }

  /// A branch with one arm and no results.
  template <class Body>
  void when(Value condition, const Body& body) {
    open_region();
    body();
    add({Op::If, {}, {condition}, {}, {}, {close_region(), {}}});
  }

 private:
  using Key = std::tuple<Op, Type, std::vector<std::uint32_t>, Attributes>;

  struct Scope {
    Region region;
    std::map<Key, Value> known;
  };

  Value add_within(int outermost, Node node);
  Node* store(Node node, int depth);
  [[nodiscard]] bool can_merge(const Node& node) const;

  Program program_;
  Folding folding_;
  Site site_;
  bool is_deriving_ = false;
  std::vector<Scope> open_;
};

}  // namespace pto::jit
