#include "jit/ir/addressing.hpp"

#include "jit/ir/faults.hpp"
#include "jit/ir/trips.hpp"

namespace pto::jit {
namespace {

const Parameter& parameter_of(Builder& out, const Node& access) {
  return out.declarations().signature->parameters[access.index()];
}

Value is_inside(Builder& out, Value offset, Value size) {
  return out.apply(
      Op::And, {out.apply(Op::Le, {out.integer(0), offset}), out.apply(Op::Lt, {offset, size})});
}

void check_inside(Builder& out, const Node& access, int axis) {
  const Value offset = access.operands[axis];
  const Value size = out.extent(parameter_of(out, access).extents[axis]);
  out.check(is_inside(out, offset, size), offset_outside(access.index(), axis), {offset, size});
}

/// A tile may run off its tensor, but not onto it.
void check_start(Builder& out, const Node& access, int axis) {
  const Value offset = access.operands[axis];
  const Value size = out.extent(parameter_of(out, access).extents[axis]);
  const bool is_load = access.op == Op::LoadTile;
  if (access.attributes.steps[axis] > 0)
    out.check(out.apply(Op::Le, {out.integer(0), offset}),
              offset_negative(access.index(), axis, is_load), {offset});
  else
    out.check(out.apply(Op::Lt, {offset, size}), offset_past_end(access.index(), axis, is_load),
              {offset, size});
}

/// How far `offset` is from the last of `size` elements. All negative offsets are alike.
Value mirrored(Builder& out, Value offset, Value size) {
  return out.apply(Op::Sub, {out.apply(Op::Sub, {size, out.integer(1)}),
                             out.apply(Op::Max, {offset, out.integer(-1)})});
}

Value clamp(Builder& out, Value value, Value high) {
  return out.apply(Op::Max, {out.apply(Op::Min, {value, high}), out.integer(0)});
}

/// How many steps from `offset` come before `edge`; at most zero if none does. From near the least
/// INT64 a count of short steps wraps and empties the window, as it should: no tile is that long.
Value steps_before(Builder& out, Value offset, Value edge, std::int64_t step) {
  constexpr std::int64_t kLongestShortStep = Facts{}.high / 2 / kLargestSpan;
  if (step > kLongestShortStep) return trip_count(out, offset, edge, out.integer(step));
  const Value distance = out.apply(Op::Sub, {edge, offset});
  if (step == 1) return distance;
  const Value last =
      out.apply(Op::Sub, {out.apply(Op::Max, {distance, out.integer(0)}), out.integer(1)});
  return out.apply(Op::Div, {out.apply(Op::Add, {last, out.integer(step)}), out.integer(step)});
}

Address address_origin(Builder& out, const Node& access) {
  const Parameter& parameter = parameter_of(out, access);
  const Value zero = out.integer(0);
  Address address{access.index(),
                  access.shape(),
                  leading_window(out, {out.integer(1), out.integer(1)}),
                  zero,
                  {zero, zero}};
  // Scalars are summed first, which leaves the least work on tiles.
  for (const bool indexed : {false, true}) {
    for (int axis = 0; axis < parameter.rank(); ++axis) {
      if (access.attributes.is_indexed(axis) != indexed) continue;
      const Value offset = access.operands[axis];
      const Value step = out.apply(Op::Mul, {offset, out.argument(parameter.stride_word(axis))});
      address.offset = out.apply(Op::Add, {address.offset, step});
      if (!indexed) continue;
      const Value inside = is_inside(out, offset, out.extent(parameter.extents[axis]));
      address.exists =
          address.exists == nullptr ? inside : out.apply(Op::And, {address.exists, inside});
    }
  }
  return address;
}

}  // namespace

Window leading_window(Builder& out, const PerAxis<Value>& extents) {
  return {{out.integer(0), extents.rows}, {out.integer(0), extents.cols}};
}

Address address_tile(Builder& out, const Node& access, const PerAxis<Value>& limits,
                     Outside negative) {
  const Parameter& parameter = parameter_of(out, access);
  const PerAxis<int>& spanned = access.attributes.tensor_axes;
  for (int axis = 0; axis < parameter.rank(); ++axis)
    if (axis != spanned.rows && axis != spanned.cols && !access.attributes.is_indexed(axis))
      check_inside(out, access, axis);

  Address address = address_origin(out, access);
  for (const Axis axis : kAxes) {
    const Value extent = out.extent(access.shape()[axis]);
    Span& span = address.window[axis];
    span.end = limits[axis];
    if (const int along = spanned[axis]; along >= 0) {
      const std::int64_t step = access.attributes.steps[along];
      const Value size = out.extent(parameter.extents[along]);
      const Value offset =
          step > 0 ? access.operands[along] : mirrored(out, access.operands[along], size);
      if (negative == Outside::Fills)
        span.begin = clamp(out, steps_before(out, offset, out.integer(0), std::abs(step)), extent);
      else
        check_start(out, access, along);
      span.end = out.apply(Op::Min, {span.end, steps_before(out, offset, size, std::abs(step))});
      if (!access.shape()[axis].is_one())
        address.strides[axis] =
            out.apply(Op::Mul, {out.argument(parameter.stride_word(along)), out.integer(step)});
    }
    span.end = clamp(out, span.end, extent);
  }
  return address;
}

Address address_element(Builder& out, const Node& access, Outside outside) {
  const Parameter& parameter = parameter_of(out, access);
  Value inside = out.integer(1, DType::Bool);
  for (int axis = 0; axis < parameter.rank(); ++axis) {
    if (outside == Outside::Fails)
      check_inside(out, access, axis);
    else
      inside = out.apply(Op::And, {inside, is_inside(out, access.operands[axis],
                                                     out.extent(parameter.extents[axis]))});
  }
  Address address = address_origin(out, access);
  address.window.cols.end = out.cast(inside, DType::INT64);
  return address;
}

Address address_scratch(Builder& out, const Type& type) {
  std::vector<TensorInfo>& tensors = out.declarations().tensors;
  tensors.push_back({type.dtype, true, kAlignedBytes, type.shape});
  const PerAxis<Value> extents = {out.extent(type.shape.rows), out.extent(type.shape.cols)};
  return {static_cast<int>(tensors.size()) - 1,
          type.shape,
          leading_window(out, extents),
          out.integer(0),
          {extents.cols, out.integer(1)}};
}

Address address_of(const Node& access, int tensor, const Shape& shape) {
  return {tensor,
          shape,
          window_of(&access),
          offset_of(&access),
          {stride_of(&access, Axis::Rows), stride_of(&access, Axis::Cols)}};
}

Address advanced(Builder& out, Address address, Value elements) {
  if (!address.offset->is_scalar() && address.exists == nullptr)
    address.exists = out.apply(Op::Ne, {address.offset, out.integer(kNowhere)});
  address.offset = out.apply(Op::Add, {address.offset, elements});
  return address;
}

Address transposed(Address address) {
  std::swap(address.shape.rows, address.shape.cols);
  std::swap(address.window.rows, address.window.cols);
  std::swap(address.strides.rows, address.strides.cols);
  return address;
}

Value add_access(Builder& out, Op op, const Address& address, Value payload, Attributes how) {
  how.index = address.tensor;
  auto [rows, cols] = address.window;
  Value offset = address.offset;
  if (address.exists != nullptr && offset->is_scalar())
    cols.end = out.select(address.exists, cols.end, out.integer(0));
  else if (address.exists != nullptr)
    offset = out.select(address.exists, offset, out.integer(kNowhere));
  return out.add({op,
                  {payload->dtype(), address.shape},
                  {rows.begin, rows.end, cols.begin, cols.end, payload, offset,
                   address.strides.rows, address.strides.cols},
                  std::move(how)});
}

Address spill(Builder& out, Value tile) {
  const Address address = address_scratch(out, tile->type);
  add_access(out, Op::Store, address, tile);
  return address;
}

}  // namespace pto::jit
