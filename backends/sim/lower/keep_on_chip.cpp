// The shared passes move elements within a tile by storing it in scratch memory and loading it back
// another way. Here such memory becomes a tile again. Most is written once, whole, and is then
// simply the tile that was stored; the rest becomes a variable.
#include <algorithm>

#include "backends/sim/lower/lower.hpp"
#include "jit/ir/rewriter.hpp"

namespace pto::jit::sim {
namespace {

class ScratchRemover final : public Rewriter {
 public:
  ScratchRemover(const Program& fixed, const Chunks& chunks)
      : Rewriter(fixed, Folding::Off), chunks_(chunks) {
    std::map<int, int> stores;
    for (const Value store : find_all(fixed.body, Op::Store)) {
      const int tensor = store->index();
      if (is_held(tensor) && (++stores[tensor] > 1 || !covers(store)) &&
          !variables_.contains(tensor))
        variables_[tensor] = out.add_variable(type_of(tensor));
    }
  }

  [[nodiscard]] bool is_held(int tensor) const {
    return source.is_scratch(tensor) && std::ranges::all_of(kAxes, [&](Axis axis) {
             const Size size = source.tensors[tensor].scratch_shape[axis];
             return !size.is_named() ||
                    (chunks_.contains(size.dim) && chunks_.at(size.dim) == source.capacity(size));
           });
  }

 private:
  Value rewrite(Value node) override {
    if (node->op == Op::SortRows) return sort(node);
    if (!is_access(node->op) || !is_held(node->index())) return copy(node);
    return node->op == Op::Load ? load(node) : store(node);
  }

  [[nodiscard]] Type type_of(int tensor) const {
    const TensorInfo& info = source.tensors[tensor];
    return {
        info.dtype,
        {{source.capacity(info.scratch_shape.rows)}, {source.capacity(info.scratch_shape.cols)}}};
  }

  /// Whether an access is to all of its scratch tensor, as it lies.
  [[nodiscard]] bool covers(Value access) const {
    const Shape& shape = source.tensors[access->index()].scratch_shape;
    const Window window = window_of(access);
    return access->type == type_of(access->index()) && is_constant(offset_of(access), 0) &&
           equals_extent(stride_of(access, Axis::Rows), shape.cols) &&
           is_constant(stride_of(access, Axis::Cols), 1) &&
           std::ranges::all_of(kAxes, [&](Axis axis) {
             return is_constant(window[axis].begin, 0) &&
                    equals_extent(window[axis].end, shape[axis]);
           });
  }

  Value contents(int tensor) {
    return variables_.contains(tensor) ? out.get(variables_[tensor]) : tiles_.at(tensor);
  }

  Node on_chip(Op op, Value access) {
    Node node = remapped(access);
    node.op = op;
    node.attributes = {index_for_rows_of(source.tensors[access->index()].scratch_shape.cols)};
    return node;
  }

  Value load(Value node) {
    const Value tile = contents(node->index());
    if (covers(node)) return tile;
    Node gather = on_chip(Op::Gather, node);
    const Value fill = std::exchange(gather.operands[kPayload], tile);
    const Value gathered = out.add(transposes_window(gather) ? transposed(*tile) : Node{gather});
    return is_zero(fill) ? gathered : out.mask(window_of(&gather), fill, gathered);
  }

  /// Whether it is the transpose of a slice, which is one Gather.
  static bool transposes_window(const Node& gather) {
    const Value tile = payload_of(&gather);
    const Shape& shape = tile->shape();
    return tile->op == Op::Gather && !is_indexed(tile) && gather.index() == 0 &&
           gather.shape() == Shape{shape.cols, shape.rows} && is_whole(&gather, Axis::Rows) &&
           is_whole(&gather, Axis::Cols) && is_constant(offset_of(&gather), 0) &&
           is_constant(stride_of(&gather, Axis::Rows), 1) &&
           equals_extent(stride_of(&gather, Axis::Cols), shape.cols);
  }

  static Node transposed(Node gather) {
    std::vector<Value>& operands = gather.operands;
    std::swap(gather.type.shape.rows, gather.type.shape.cols);
    std::swap_ranges(operands.begin(), operands.begin() + 2, operands.begin() + 2);
    std::swap(operands[kStrides], operands[kStrides + 1]);
    return gather;
  }

  Value store(Value node) {
    const int tensor = node->index();
    Value tile = mapped(payload_of(node));
    if (!covers(node)) {
      Node scatter = on_chip(Op::Scatter, node);
      scatter.type = type_of(tensor);
      scatter.operands.push_back(contents(tensor));
      tile = out.add(std::move(scatter));
    }
    if (variables_.contains(tensor))
      out.set(variables_[tensor], tile);
    else
      tiles_[tensor] = tile;
    return nullptr;
  }

  Value sort(Value node) {
    const std::vector operands = {contents(node->index()), mapped(node->operands.back())};
    for (const int result : {0, 1}) {
      const int tensor = node->attributes.target + result;
      tiles_[tensor] = out.add({Op::Sort, type_of(tensor), operands, {result}});
    }
    return nullptr;
  }

  const Chunks& chunks_;
  // By scratch tensor.
  std::map<int, Value> tiles_;
  std::map<int, int> variables_;
};

}  // namespace

std::optional<Program> keep_on_chip(const Program& fixed, const Chunks& chunks) {
  ScratchRemover remover{fixed, chunks};
  for (const Value sort : find_all(fixed.body, Op::SortRows))
    if (!remover.is_held(sort->index()) || !remover.is_held(sort->attributes.target))
      return std::nullopt;
  return remover.run();
}

}  // namespace pto::jit::sim
