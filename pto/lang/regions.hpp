// Reading and changing valid regions.
#pragma once

#include <pto/lang/composites.hpp>
#include <pto/lang/make.hpp>
#include <pto/lang/reduce.hpp>

namespace pto {

/// How many rows are valid; all of them for a tile that is valid everywhere.
template <TileLike X>
Index valid_rows(const X& tile, detail::Here here = detail::Here::current()) {
  const detail::Site site{"valid_rows", here};
  return {detail::compose::valid_count(tile.record(site), detail::Axis::Rows, site), site};
}

template <TileLike X>
Index valid_cols(const X& tile, detail::Here here = detail::Here::current()) {
  const detail::Site site{"valid_cols", here};
  return {detail::compose::valid_count(tile.record(site), detail::Axis::Cols, site), site};
}

/// `tile`, valid in only its first `rows` and `cols`. Asking for more than is valid fails the
/// launch.
template <TileLike X>
detail::Like<X> set_validshape(const X& tile, detail::IndexOperand rows, detail::IndexOperand cols,
                               detail::Here here = detail::Here::current()) {
  const detail::Site site{"set_validshape", here};
  return {detail::compose::set_valid(tile.record(site), rows.id, cols.id, site), site};
}

template <Extent R, Extent C, class T, detail::Padding P = PadValue>
void fillpad_inplace(Tile<R, C, T>& tile, const P& value = PadValue::zero,
                     detail::Here here = detail::Here::current()) {
  tile = fillpad(tile, value, here);
}

// Each combines two tiles where both are valid, and elsewhere copies the one that is. One valid
// region must contain the other.
#define PTO_PARTIAL_OPERATION(name, code)                                                       \
  template <TileLike A, TileLike B>                                                             \
  detail::Like<A> name(const A& a, const B& b, detail::Here here = detail::Here::current()) {   \
    const detail::Site site{#name, here};                                                       \
    detail::require_same_shape<#name, A::form, B::form>();                                      \
    detail::require_element<#name, A::form.dtype, B::form>();                                   \
    detail::require_accepted<#name, detail::Op::code, A::form.dtype>();                         \
    return {                                                                                    \
        detail::compose::combine_parts(detail::Op::code, a.record(site), b.record(site), site), \
        site};                                                                                  \
  }
PTO_PARTIAL_OPERATION(part_add, Add)
PTO_PARTIAL_OPERATION(part_mul, Mul)
PTO_PARTIAL_OPERATION(part_max, Max)
PTO_PARTIAL_OPERATION(part_min, Min)
#undef PTO_PARTIAL_OPERATION

/// `value` in the shape, type and valid region of `model`.
template <TileLike X, detail::Operand S>
detail::Like<X> expands(const X& model, const S& value,
                        detail::Here here = detail::Here::current()) {
  const detail::Site site{"expands", here};
  return {detail::compose::spread(model.record(site),
                                  detail::scalar_of<"expands", X::form.dtype>(value, site), site),
          site};
}

// Each repeats `vector` to the shape and valid region of `model`.
#define PTO_EXPANSION_LIKE(name, along)                                                      \
  template <TileLike X, TileLike V>                                                          \
  Tile<X::rows, X::cols, element_t<V>> name(const X& model, const V& vector,                 \
                                            detail::Here here = detail::Here::current()) {   \
    const detail::Site site{#name, here};                                                    \
    const auto repeated = detail::expand<#name, detail::Axis::along, X::form>(vector, site); \
    return {detail::compose::spread(model.record(site), repeated.id, site), site};           \
  }
PTO_EXPANSION_LIKE(row_expand, Cols)
PTO_EXPANSION_LIKE(col_expand, Rows)
#undef PTO_EXPANSION_LIKE

}  // namespace pto
