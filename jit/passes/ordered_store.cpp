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

/// Visits each offset in order, with the element or the row that goes there.
template <class Visit>
void one_by_one(Builder& out, const Address& address, Value tile, const Visit& visit) {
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
      visit(part_of(out, target, piece, {row, col}),
            add_access(out, Op::Load, part_of(out, elements, piece, {row, col}),
                       out.integer(0, tile->dtype())));
    });
  });
}

}  // namespace

void add_ordered_store(Builder& out, const Address& address, Value tile) {
  add_access(out, Op::Store, address, tile);
  if (address.offset->is_scalar()) return;
  out.when(has_lost_elements(out, address, tile), [&] {
    one_by_one(out, address, tile, [&](const Address& place, Value piece) {
      add_access(out, Op::Store, place, piece);
    });
  });
}

void add_ordered_sum(Builder& out, const Address& address, Value tile) {
  const auto held = [&](const Address& place) {
    return add_access(out, Op::Load, place, out.integer(0, tile->dtype()));
  };
  const auto add_to = [&](const Address& place, Value piece) {
    add_access(out, Op::Store, place, out.apply(Op::Add, {held(place), piece}));
  };
  if (address.offset->is_scalar()) return add_to(address, tile);

  // Offsets are distinct if each element can leave its own number at its place.
  const Shape& shape = tile->shape();
  const auto counted = [&](Axis axis) { return out.cast(out.iota(axis, shape), DType::INT64); };
  const Value numbers = out.apply(
      Op::Add,
      {out.apply(Op::Mul, {counted(Axis::Rows), out.extent(shape.cols)}), counted(Axis::Cols)});
  Address claims = address;
  claims.tensor =
      address_scratch(out, {DType::INT64, out.declarations().tensors[address.tensor].scratch_shape})
          .tensor;
  add_access(out, Op::Store, claims, numbers);
  const Value repeats = has_lost_elements(out, claims, numbers);
  out.when(repeats, [&] { one_by_one(out, address, tile, add_to); });
  out.when(out.apply(Op::Not, {repeats}), [&] { add_to(address, tile); });
}

}  // namespace pto::jit
