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

/// In a tile of offsets, an element that is not accessed.
inline constexpr std::int64_t kNowhere = std::numeric_limits<std::int64_t>::min();

// Where the operands that follow a window are. The strides are those of rows, then of columns.
inline constexpr int kPayload = 4;
inline constexpr int kOffset = 5;
inline constexpr int kStrides = 6;

inline Window window_of(Value node) {
  const auto& operands = node->operands;
  return {{operands[0], operands[1]}, {operands[2], operands[3]}};
}

/// The fill of a Load or Mask, or what a Store or Atomic writes.
inline Value payload_of(Value node) { return node->operands[kPayload]; }
inline Value masked_by(Value mask) { return mask->operands.back(); }
/// In elements from the start of the tensor. The strides add to it.
inline Value offset_of(Value access) { return access->operands[kOffset]; }
inline Value stride_of(Value access, Axis axis) {
  return access->operands[kStrides + (axis == Axis::Rows ? 0 : 1)];
}

inline bool is_access(Op op) { return op == Op::Load || op == Op::Store || op == Op::Atomic; }
/// Whether a Load, Store or Atomic has a tile of offsets.
inline bool is_indexed(Value access) { return !offset_of(access)->is_scalar(); }
/// Whether each row of a planned access has one offset, so that it can still move in vectors.
inline bool is_indexed_by_row(Value access) {
  const Value offset = offset_of(access);
  return is_indexed(access) && offset->op == Op::Get && offset->shape().cols.is_one() &&
         !access->shape().cols.is_one();
}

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

/// Whether two accesses put each element of their tiles at the same address, and no two
/// elements at one.
inline bool same_elements(Value a, Value b) {
  return !is_indexed(a) && a->index() == b->index() && a->shape() == b->shape() &&
         offset_of(a) == offset_of(b) && stride_of(a, Axis::Rows) == stride_of(b, Axis::Rows) &&
         stride_of(a, Axis::Cols) == stride_of(b, Axis::Cols);
}

/// Whether swapping two accesses could change a result.
inline bool may_conflict(Value a, Value b) {
  const Attributes& first = a->attributes;
  const Attributes& second = b->attributes;
  const bool commute = a->op == b->op && a->op != Op::Store && first.combiner == second.combiner &&
                       !first.fetches && !second.fetches;
  return a->index() == b->index() && !commute;
}

/// The axis that consecutive elements of a sweep's vectors lie along.
inline Axis inner_axis(const Shape& shape) { return shape.cols.is_one() ? Axis::Rows : Axis::Cols; }

inline bool is_contiguous(Value access) {
  const Axis inner = inner_axis(access->shape());
  return is_constant(stride_of(access, inner), 1) && offset_of(access)->shape()[inner].is_one();
}

}  // namespace pto::jit
