// Gathers and scatters within a tile. An index that names no valid element fails the launch, and of
// several writes to one element the last in row-major order stays.
#pragma once

#include <pto/lang/shape.hpp>

namespace pto {
namespace detail {

/// Records a vector of row indices as a column.
template <Name Operation, class I>
ValueId index_column(const I& rows, const Site& site) {
  require_indices<Operation, I::form>();
  require_shapes<I::rows == 1 || I::cols == 1, Operation,
                 "the indices of rows are [R, 1] or [1, R]", I::form>();
  return I::cols == 1 ? rows.record(site) : record::transpose(rows.record(site), site);
}

template <class I>
inline constexpr Extent length_of = I::cols == 1 ? I::rows : I::cols;

template <Name Operation, class X, class I>
constexpr void require_index_per_element() {
  require_indices<Operation, I::form>();
  require_shapes<X::form.same_shape(I::form), Operation,
                 "the source and the indices need one shape", X::form, I::form>();
}

template <Name Operation, class X, class I>
constexpr void require_index_per_row() {
  require_shapes<X::rows == length_of<I>, Operation, "the source needs one row for each index",
                 X::form, I::form>();
}

inline constexpr int kBlockBytes = 32;

}  // namespace detail

/// Element (i, j) is element `indices(i, j)` of `source`, counting row by row.
template <TileLike X, TileLike I>
Tile<I::rows, I::cols, element_t<X>> gather(const X& source, const I& indices,
                                            detail::Here here = detail::Here::current()) {
  const detail::Site site{"gather", here};
  detail::require_indices<"gather", I::form>();
  return {detail::compose::gather(source.record(site), indices.record(site), site), site};
}

/// Element (i, j) is `source(i, cols(i, j))`.
template <TileLike X, TileLike I>
Tile<I::rows, I::cols, element_t<X>> row_gather(const X& source, const I& cols,
                                                detail::Here here = detail::Here::current()) {
  const detail::Site site{"row_gather", here};
  detail::require_indices<"row_gather", I::form>();
  detail::require_shapes<X::rows == I::rows, "row_gather",
                         "the source and the indices need equal rows", X::form, I::form>();
  return {detail::compose::row_gather(source.record(site), cols.record(site), site), site};
}

/// For each byte offset into `source`, the 32 bytes there, side by side.
template <TileLike X, TileLike I>
auto gatherb(const X& source, const I& byte_offsets, detail::Here here = detail::Here::current()) {
  const detail::Site site{"gatherb", here};
  detail::require_indices<"gatherb", I::form>();
  detail::require_shapes<!I::cols.is_named(), "gatherb", "the offsets need fixed columns",
                         I::form>();
  constexpr int per_block = detail::kBlockBytes / detail::bytes_of(X::form.dtype);
  return Tile<I::rows, I::cols.size * per_block, element_t<X>>{
      detail::compose::gather_blocks(source.record(site), byte_offsets.record(site),
                                     detail::kBlockBytes, site),
      site};
}

/// `target` with `source(i, j)` as its element `indices(i, j)`, counting row by row.
template <TileLike X, TileLike S, TileLike I>
detail::Like<X> scatter(const X& target, const S& source, const I& indices,
                        detail::Here here = detail::Here::current()) {
  const detail::Site site{"scatter", here};
  detail::require_element<"scatter", X::form.dtype, S::form>();
  detail::require_index_per_element<"scatter", S, I>();
  return {detail::compose::scatter(target.record(site), source.record(site), indices.record(site),
                                   site),
          site};
}

/// `target` with row i of `source` as its row `rows(i)`.
template <TileLike X, TileLike I, TileLike S>
detail::Like<X> scatter_update(const X& target, const I& rows, const S& source,
                               detail::Here here = detail::Here::current()) {
  const detail::Site site{"scatter_update", here};
  detail::require_element<"scatter_update", X::form.dtype, S::form>();
  detail::require_index_per_row<"scatter_update", S, I>();
  detail::require_shapes<X::cols == S::cols, "scatter_update",
                         "the target and the source need equal columns", X::form, S::form>();
  return {detail::compose::replace_rows(target.record(site), source.record(site),
                                        detail::index_column<"scatter_update">(rows, site), site),
          site};
}

}  // namespace pto
