#include "jit/passes/pick_column.hpp"

#include <map>

#include "jit/ir/addressing.hpp"

namespace pto::jit {
namespace {

class ColumnPicker {
 public:
  ColumnPicker(Builder& out, Value col, bool must_match)
      : out_(out), col_(col), must_match_(must_match) {}

  Value pick(Value tile) {
    constexpr std::size_t kMostSteps = 48;
    if (tile->shape().cols.is_one()) return tile;
    if (picked_.contains(tile)) return picked_[tile];
    picked_[tile] = nullptr;
    return picked_.size() > kMostSteps ? nullptr : picked_[tile] = compute(tile);
  }

 private:
  Value is_within(const Span& span) {
    return out_.apply(
        Op::And, {out_.apply(Op::Le, {span.begin, col_}), out_.apply(Op::Lt, {col_, span.end})});
  }

  [[nodiscard]] Window in_one_column(Value node) {
    return {window_of(node).rows, {out_.integer(0), out_.integer(1)}};
  }

  Value compute(Value tile) {
    const Shape column = with_extent(tile->shape(), Axis::Cols, {});
    // A row that all of the rows share has a different element for each.
    const Shape shape = joined(column, col_->shape());
    if (tile->op == Op::Iota)
      return tile->attributes.axis == Axis::Cols ? out_.cast(col_, DType::INT32)
                                                 : out_.iota(Axis::Rows, column);
    if (tile->op == Op::Broadcast) return pick(tile->operands[0]);
    if (has_window(tile->op) && shape != column && !is_whole(tile, Axis::Rows)) return nullptr;
    if (tile->op == Op::Load) return load(tile, shape);
    if (tile->op == Op::Mask) {
      const Value inner = shape == column ? pick(masked_by(tile)) : nullptr;
      if (inner == nullptr) return nullptr;
      return out_.mask(
          in_one_column(tile), payload_of(tile),
          out_.broadcast(out_.select(is_within(window_of(tile).cols), inner, payload_of(tile)),
                         shape));
    }
    if (!is_elementwise(tile->op) || (must_match_ && (tile->op == Op::Exp || tile->op == Op::Exp2)))
      return nullptr;

    Node element{tile->op, {tile->dtype()}, {}, tile->attributes};
    for (const Value operand : tile->operands) {
      if (element.operands.emplace_back(pick(operand)) == nullptr) return nullptr;
      element.type.shape = joined(element.shape(), element.operands.back()->shape());
    }
    return out_.add(std::move(element));
  }

  Value load(Value tile, const Shape& shape) {
    if (is_indexed(tile) || out_.declarations().tensors[tile->index()].written) return nullptr;
    Address address = address_of(*tile, tile->index(), shape);
    address.window = in_one_column(tile);
    if (shape.rows != tile->shape().rows) address.window.rows.end = out_.extent(shape.rows);
    address.offset = out_.apply(
        Op::Add,
        {address.offset,
         out_.apply(Op::Mul, {col_, std::exchange(address.strides.cols, out_.integer(0))})});
    address.exists = is_within(window_of(tile).cols);
    return add_access(out_, Op::Load, address, payload_of(tile));
  }

  Builder& out_;
  Value col_;
  bool must_match_;
  std::map<Value, Value> picked_;
};

}  // namespace

Value pick_column(Builder& out, Value tile, Value col, bool must_match) {
  const Value picked = ColumnPicker{out, col, must_match}.pick(tile);
  return picked == nullptr ? nullptr
                           : out.broadcast(picked, with_extent(tile->shape(), Axis::Cols, {}));
}

}  // namespace pto::jit
