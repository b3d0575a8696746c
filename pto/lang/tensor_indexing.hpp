// Gathers from tensors and scatters to them. An OutOfRange says what an index outside the tensor
// does, and of several stores to one element the last in row-major order stays.
#pragma once

#include <pto/lang/tile_indexing.hpp>

namespace pto {
namespace detail {

template <Name Operation, class P, std::size_t N>
std::array<ValueId, N> row_offsets_into(const IndexOperand (&offsets)[N]) {
  static_assert(P::type.rank >= 2,
                "pto: a rank-1 tensor has no rows to index; use mgather or mscatter");
  return offsets_into<Operation, P>(offsets);
}

template <Name Operation, Op Code, class X, class P>
constexpr void require_scatterable() {
  require_writable<Operation, P>();
  require_element<Operation, P::type.dtype, X::form>();
  if constexpr (Code == Op::AtomicTile) {
    static_assert(P::type.role != Role::Out,
                  "pto: an atomic addition reads what it adds to; declare the tensor InOut");
    require_accepted<Operation, Op::Add, P::type.dtype>();
  }
}

}  // namespace detail

/// Like `load`, but row i of the tile comes from `rows(i)` rows past the offset.
template <Extent C, detail::TensorOperand P, std::size_t N, TileLike I>
Tile<detail::length_of<I>, C, element_t<P>> gather_rows(
    const P& tensor, const detail::IndexOperand (&offsets)[N], const I& rows,
    OutOfRange policy = OutOfRange::fail, detail::Here here = detail::Here::current()) {
  const detail::Site site{"gather_rows", here};
  return {
      detail::compose::load_rows(tensor.id, detail::row_offsets_into<"gather_rows", P>(offsets),
                                 detail::index_column<"gather_rows">(rows, site), C, policy, site),
      site};
}

/// The first C columns of those `rows` of a matrix.
template <Extent C, detail::TensorOperand P, TileLike I>
auto gather_rows(const P& tensor, const I& rows, OutOfRange policy = OutOfRange::fail,
                 detail::Here here = detail::Here::current()) {
  return gather_rows<C>(tensor, {{0, here}, {0, here}}, rows, policy, here);
}

// Like `store` and `atomic_add`, but row i of the tile goes `rows(i)` rows past the offset.
#define PTO_ROW_SCATTER(name, code)                                                              \
  template <TileLike X, std::size_t N, TileLike I, detail::TensorOperand P>                      \
  void name(const X& tile, const detail::IndexOperand(&offsets)[N], const I& rows,               \
            const P& tensor, OutOfRange policy = OutOfRange::fail,                               \
            detail::Here here = detail::Here::current()) {                                       \
    const detail::Site site{#name, here};                                                        \
    detail::require_scatterable<#name, detail::Op::code, X, P>();                                \
    detail::require_index_per_row<#name, X, I>();                                                \
    detail::compose::store_rows(detail::Op::code, tile.record(site), tensor.id,                  \
                                detail::row_offsets_into<#name, P>(offsets),                     \
                                detail::index_column<#name>(rows, site), policy, site);          \
  }                                                                                              \
  template <TileLike X, TileLike I, detail::TensorOperand P>                                     \
  void name(const X& tile, const I& rows, const P& tensor, OutOfRange policy = OutOfRange::fail, \
            detail::Here here = detail::Here::current()) {                                       \
    name(tile, {{0, here}, {0, here}}, rows, tensor, policy, here);                              \
  }
PTO_ROW_SCATTER(scatter_rows, StoreTile)
PTO_ROW_SCATTER(atomic_add_rows, AtomicTile)
#undef PTO_ROW_SCATTER

/// Element (i, j) is element `indices(i, j)` of the tensor, counting in row-major order.
template <detail::TensorOperand P, TileLike I>
Tile<I::rows, I::cols, element_t<P>> mgather(const P& tensor, const I& indices,
                                             OutOfRange policy = OutOfRange::fail,
                                             detail::Here here = detail::Here::current()) {
  const detail::Site site{"mgather", here};
  detail::require_indices<"mgather", I::form>();
  return {detail::compose::load_elements(tensor.id, indices.record(site), policy, site), site};
}

/// Given a width, it gathers rows.
template <Extent C, detail::TensorOperand P, TileLike I>
auto mgather(const P& tensor, const I& rows, OutOfRange policy = OutOfRange::fail,
             detail::Here here = detail::Here::current()) {
  return gather_rows<C>(tensor, rows, policy, here);
}

// Each stores or adds `tile(i, j)` to element `indices(i, j)` of the tensor.
#define PTO_ELEMENT_SCATTER(name, code)                                                          \
  template <TileLike X, TileLike I, detail::TensorOperand P>                                     \
  void name(const X& tile, const I& indices, const P& tensor,                                    \
            OutOfRange policy = OutOfRange::fail, detail::Here here = detail::Here::current()) { \
    const detail::Site site{#name, here};                                                        \
    detail::require_scatterable<#name, detail::Op::code, X, P>();                                \
    detail::require_index_per_element<#name, X, I>();                                            \
    detail::compose::store_elements(detail::Op::code, tile.record(site), tensor.id,              \
                                    indices.record(site), policy, site);                         \
  }
PTO_ELEMENT_SCATTER(mscatter, StoreTile)
PTO_ELEMENT_SCATTER(mscatter_add, AtomicTile)
#undef PTO_ELEMENT_SCATTER

}  // namespace pto
