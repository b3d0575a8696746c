// A loaded tile that is transposed only to be multiplied is loaded transposed instead, so that a
// matrix unit can take it straight from its tensor. One that is computed from loads is computed
// transposed. A single row or column is loaded or stored as it lies.
#include <algorithm>
#include <map>

#include "jit/ir/access.hpp"
#include "jit/ir/rewriter.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit {
namespace {

/// Such nodes stand between the tangent of a factor and its product.
bool cuts_tile(Value node) { return node->op == Op::SetValid || node->op == Op::Mask; }
Value cut_by(Value node) { return node->op == Op::Mask ? masked_by(node) : node->operands[0]; }

class TransposeFolder final : public Rewriter {
 public:
  explicit TransposeFolder(const Program& traced)
      : Rewriter(traced, Folding::Off),
        other_uses_(count_uses(traced)),
        unstored_uses_(other_uses_) {
    for (const Value store : find_all(traced.body, Op::StoreTile))
      if (stores_transposed_line(store)) --unstored_uses_[store->operands.back()];
    for (const Value product : find_all(traced.body, Op::MatMul))
      for (const Value factor : std::span{product->operands}.first(2)) discount_use(factor);
    for (const Value extent : find_all(traced.body, Op::ValidExtent))
      discount_use(extent->operands[0]);
  }

 private:
  void discount_use(Value tile) {
    if (--other_uses_[tile] == 0 && cuts_tile(tile)) discount_use(cut_by(tile));
  }

  static bool is_line(Value node) {
    return node->shape().rows.is_one() || node->shape().cols.is_one();
  }

  static bool stores_transposed_line(Value node) {
    return node->op == Op::StoreTile && is_line(node) &&
           node->operands.back()->op == Op::Transpose && node->attributes.indexed_axes == 0;
  }

  Value rewrite(Value node) override {
    if (node->op == Op::Transpose && unstored_uses_[node] == 0) return mapped(node->operands[0]);
    if (stores_transposed_line(node)) {
      const Value tile = node->operands.back()->operands[0];
      Node store = transposed_access(node, tile->type);
      store.operands.back() = mapped(tile);
      return out.add(std::move(store));
    }
    if (node->op != Op::Transpose || (other_uses_[node] > 0 && !is_line(node))) return copy(node);
    const Value tile = node->operands[0];
    if (!can_turn_[tile] || (tile->op != Op::LoadTile && other_uses_[node] > 0)) return copy(node);
    std::map<Value, Value> turned;
    return turn(tile, turned);
  }

  Value turn(Value tile, std::map<Value, Value>& turned) {
    if (turned.contains(tile)) return turned[tile];
    const Type type{tile->dtype(), {tile->shape().cols, tile->shape().rows}};
    if (tile->op == Op::LoadTile) return turned[tile] = out.add(transposed_access(tile, type));
    if (tile->op == Op::Transpose) return mapped(tile->operands[0]);
    // Even a single element has valid rows and columns.
    if (tile->is_scalar()) return turned[tile] = out.add({Op::Transpose, type, {mapped(tile)}});
    if (cuts_tile(tile)) return turned[tile] = turn_cut(tile, type, turn(cut_by(tile), turned));
    Node across{tile->op, type, {}, tile->attributes, tile->site};
    if (tile->op == Op::Broadcast || tile->op == Op::Iota)
      across.attributes.axis = other(tile->attributes.axis);
    for (const Value operand : tile->operands) across.operands.push_back(turn(operand, turned));
    return turned[tile] = out.add(std::move(across));
  }

  Value turn_cut(Value old, const Type& type, Value turned_tile) {
    Node cut = remapped(old);
    cut.type = type;
    std::vector<Value>& operands = cut.operands;
    if (old->op == Op::Mask) {
      std::swap_ranges(operands.begin(), operands.begin() + 2, operands.begin() + 2);
      operands.back() = turned_tile;
    } else {
      operands = {turned_tile, operands[2], operands[1]};
    }
    return out.add(std::move(cut));
  }

  [[nodiscard]] Node transposed_access(Value old, const Type& type) const {
    Node access = remapped(old);
    const int rank = source.rank_of(old);
    access.type = type;
    std::swap(access.operands[rank], access.operands[rank + 1]);
    std::swap(access.attributes.tensor_axes.rows, access.attributes.tensor_axes.cols);
    return access;
  }

  NodeMap<int> other_uses_;
  NodeMap<int> unstored_uses_;
  NodeMap<bool> can_turn_ = find_transposable(source);
};

}  // namespace

NodeMap<bool> find_transposable(const Program& traced) {
  NodeMap<bool> can_turn{traced};
  walk(traced.body, [&](Value node) {
    const bool is_local = is_elementwise(node->op) || node->op == Op::Broadcast ||
                          node->op == Op::Iota || node->op == Op::FillPad ||
                          node->op == Op::Transpose || cuts_tile(node);
    if (node->op == Op::LoadTile)
      can_turn[node] = node->attributes.indexed_axes == 0 && !traced.tensors[node->index()].written;
    else
      can_turn[node] = is_local && std::ranges::all_of(node->operands, [&](Value operand) {
                         return operand->is_scalar() || can_turn[operand];
                       });
  });
  return can_turn;
}

Program fold_transposes(const Program& program) { return TransposeFolder{program}.run(); }

}  // namespace pto::jit
