// Tiles made from nothing, and tiles remade from another. Constants and index tiles are valid
// everywhere.
#pragma once

#include <pto/lang/tile.hpp>

namespace pto {

/// `min` and `max` are infinite for floats. `null` asks for no padding.
enum class PadValue : std::uint8_t { null, zero, min, max };

template <Extent R, Extent C, Element T, detail::Operand X>
Tile<R, C, T> full(const X& value, detail::Here here = detail::Here::current()) {
  const detail::Site site{"full", here};
  const detail::ValueId scalar = detail::scalar_of<"full", T::dtype>(value, site);
  const detail::ValueId column = detail::record::broadcast(scalar, detail::Axis::Rows, R, site);
  return {detail::record::broadcast(column, detail::Axis::Cols, C, site), site};
}

template <Extent R, Extent C, Element T>
Tile<R, C, T> zeros(detail::Here here = detail::Here::current()) {
  return full<R, C, T>(0, here);
}

/// A tile in `space`, such as a reduction's scratch. It reads as zeros.
template <Extent R, Extent C, Element T>
Tile<R, C, T> create_tile(MemorySpace space = MemorySpace::Vec,
                          detail::Here here = detail::Here::current()) {
  const detail::Site site{"create_tile", here};
  return {detail::record::place(detail::Op::Place, zeros<R, C, T>(here).record(site), space, site),
          site};
}

/// A copy of `tile` in `space`. A device with such buffers refuses a move that it has no path for.
template <TileLike X>
Tile<X::rows, X::cols, element_t<X>> move(const X& tile, MemorySpace space,
                                          detail::Here here = detail::Here::current()) {
  const detail::Site site{"move", here};
  return {detail::record::place(detail::Op::Move, tile.record(site), space, site), site};
}

template <Extent R, Extent C>
Tile<R, C, INT32> row_index(detail::Here here = detail::Here::current()) {
  const detail::Site site{"row_index", here};
  return {detail::record::iota(detail::Axis::Rows, R, C, site), site};
}

template <Extent R, Extent C>
Tile<R, C, INT32> col_index(detail::Here here = detail::Here::current()) {
  const detail::Site site{"col_index", here};
  return {detail::record::iota(detail::Axis::Cols, R, C, site), site};
}

namespace detail {

/// Records a number or a PadValue as a scalar of `Wanted`. `PadValue::null` gives nothing.
template <Name Operation, DType Wanted, class X>
std::optional<ValueId> padding_of(const X& value, const Site& site) {
  if constexpr (std::is_same_v<X, PadValue>) {
    if (value == PadValue::null) return std::nullopt;
    if (value == PadValue::zero) return record::constant(0, Wanted, site);
    return record::limit(value == PadValue::max, Wanted, site);
  } else {
    return scalar_of<Operation, Wanted>(value, site);
  }
}

template <class X>
concept Padding = Operand<X> || std::is_same_v<X, PadValue>;

}  // namespace detail

/// Sets every element outside the valid region to `value`; the result is valid everywhere.
template <TileLike X, detail::Padding P = PadValue>
Tile<X::rows, X::cols, element_t<X>> fillpad(const X& tile, const P& value = PadValue::zero,
                                             detail::Here here = detail::Here::current()) {
  const detail::Site site{"fillpad", here};
  const detail::ValueId padded = tile.record(site);
  const auto fill = detail::padding_of<"fillpad", X::form.dtype>(value, site);
  return {fill ? detail::record::fillpad(padded, *fill, site) : padded, site};
}

template <TileLike X>
Tile<X::cols, X::rows, element_t<X>> transpose(const X& tile,
                                               detail::Here here = detail::Here::current()) {
  const detail::Site site{"transpose", here};
  return {detail::record::transpose(tile.record(site), site), site};
}

}  // namespace pto
