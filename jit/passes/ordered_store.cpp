// Back ends store the elements of a tile in any order. Indices rarely repeat, so an indexed store
// is made at full speed and read back, and only if an element was lost is it made again in order.
#include "jit/passes/ordered_store.hpp"

namespace pto::jit {
namespace {

/// Bits, since floats that compare equal may differ, and NaN differs from itself.
Value bits_of(Builder& out, Value tile) {
  if (!is_float(tile->dtype())) return tile;
  return out.cast(tile, tile->dtype() == DType::FP64 ? DType::INT64 : DType::INT32, Op::Bitcast);
}

Value has_lost_elements(Builder& out, const Address& address, Value tile) {
  const Value found = add_access(out, Op::Load, address, out.integer(0, tile->dtype()));
  Value lost = out.apply(Op::Ne, {bits_of(out, found), bits_of(out, tile)});
  lost = out.mask(address.window, out.integer(0, DType::Bool),
                  out.apply(Op::And, {lost, address.exists}));
  return out.reduce(Op::Max, Axis::Rows, out.reduce(Op::Max, Axis::Cols, lost));
}

/// The part of `address` of `shape` that starts at `first`. It is whole along its longer axis.
Address part_of(Builder& out, Address address, const Shape& shape, const PerAxis<Value>& first) {
  for (const Axis axis : kAxes) {
    if (!shape[axis].is_one()) continue;
    address = advanced(out, address, out.apply(Op::Mul, {first[axis], address.strides[axis]}));
    address.window[axis].end = out.integer(1);
    address.strides[axis] = out.integer(0);
  }
  address.shape = shape;
  return address;
}

/// One store for each offset: of an element, or of the row that shares it.
void store_one_by_one(Builder& out, const Address& address, Value tile) {
  const Value nowhere = out.integer(kNowhere);
  const Address offsets = spill(out, out.select(address.exists, address.offset, nowhere));
  const Address elements = spill(out, tile);
  Shape piece;
  PerAxis<Value> counts;
  for (const Axis axis : kAxes) {
    const bool is_shared = offsets.shape[axis].is_one() && !tile->shape()[axis].is_one();
    piece[axis] = is_shared ? tile->shape()[axis] : Size{};
    counts[axis] = is_shared ? out.integer(1) : address.window[axis].end;
  }
  out.repeat(counts.rows, [&](Value row) {
    out.repeat(counts.cols, [&](Value col) {
      Address target = address;
      target.offset = add_access(out, Op::Load, part_of(out, offsets, {}, {row, col}), nowhere);
      target.exists = out.apply(Op::Ne, {target.offset, nowhere});
      add_access(out, Op::Store, part_of(out, target, piece, {row, col}),
                 add_access(out, Op::Load, part_of(out, elements, piece, {row, col}),
                            out.integer(0, tile->dtype())));
    });
  });
}

}  // namespace

void add_ordered_store(Builder& out, const Address& address, Value tile) {
  add_access(out, Op::Store, address, tile);
  if (address.offset->is_scalar()) return;
  out.when(has_lost_elements(out, address, tile), [&] { store_one_by_one(out, address, tile); });
}

}  // namespace pto::jit
