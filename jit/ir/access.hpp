// Names for the operands of lowered loads, stores and masks.
#pragma once

#include "jit/ir/program.hpp"

namespace pto::jit {

/// The elements `begin` to `end - 1` of one axis of a tile.
struct Span {
  Value begin = nullptr;
  Value end = nullptr;

  friend bool operator==(const Span&, const Span&) = default;
};

/// The rectangle of a tile that an operation touches. Loads and masks give their fill outside it.
using Window = PerAxis<Span>;

inline Window window_of(Value node) {
  const auto& operands = node->operands;
  return {{operands[0], operands[1]}, {operands[2], operands[3]}};
}

/// The fill of a Load or Mask, or what a Store or AtomicAdd writes.
inline Value payload_of(Value node) { return node->operands[4]; }
inline Value masked_by(Value mask) { return mask->operands[5]; }
/// Of the tile's first element, in elements from the start of the tensor.
inline Value offset_of(Value access) { return access->operands[5]; }
inline Value stride_of(Value access, Axis axis) {
  return access->operands[axis == Axis::Rows ? 6 : 7];
}

inline bool is_access(Op op) { return op == Op::Load || op == Op::Store || op == Op::AtomicAdd; }
inline bool has_window(Op op) { return is_access(op) || op == Op::Mask; }

inline bool equals_extent(Value value, Size size) {
  return size.is_named() ? value->op == Op::Argument && value->index() == size.dim
                         : is_constant(value, size.number);
}

/// Whether the window provably covers the whole of one axis.
inline bool is_whole(Value node, Axis axis) {
  const Span span = window_of(node)[axis];
  return is_constant(span.begin, 0) && equals_extent(span.end, node->shape()[axis]);
}

/// Whether two accesses put each element of their tiles at the same address.
inline bool same_elements(Value a, Value b) {
  return a->index() == b->index() && a->shape() == b->shape() && offset_of(a) == offset_of(b) &&
         stride_of(a, Axis::Rows) == stride_of(b, Axis::Rows) &&
         stride_of(a, Axis::Cols) == stride_of(b, Axis::Cols);
}

/// Whether swapping two accesses could change a result.
inline bool may_conflict(Value a, Value b) {
  return a->index() == b->index() && (a->op != b->op || a->op == Op::Store);
}

/// The axis that consecutive elements of a sweep's vectors lie along.
inline Axis inner_axis(const Shape& shape) { return shape.cols.is_one() ? Axis::Rows : Axis::Cols; }

inline bool is_contiguous(Value access) {
  return is_constant(stride_of(access, inner_axis(access->shape())), 1);
}

}  // namespace pto::jit
