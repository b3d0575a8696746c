// Windows of tiles, tiles joined together, and changes of shape. Padding never becomes valid here:
// where it would, the launch fails.
#pragma once

#include <pto/lang/composites.hpp>
#include <pto/lang/memory.hpp>

namespace pto {
namespace detail {

/// A row and a column in a tile.
struct Position {
  IndexOperand row, col;

  [[nodiscard]] compose::Pair ids() const { return {row.id, col.id}; }
};

constexpr bool is_fixed(const Form& form) { return !form.rows.is_named() && !form.cols.is_named(); }

/// Whether `inner` can fit in `outer`, as far as numbers tell.
constexpr bool may_fit(const Form& inner, const Form& outer) {
  // A launch checks against a Dim. Nothing would against a FixedDim's number.
  const auto fits = [](const Extent& part, const Extent& whole) {
    if (part.is_fixed_dim() || whole.is_fixed_dim())
      return part == whole || part == 1 || whole.is_dim();
    return whole.is_named() || part.size <= whole.size;
  };
  return fits(inner.rows, outer.rows) && fits(inner.cols, outer.cols);
}

template <Extent R, Extent C, class X>
Tile<R, C, element_t<X>> window_of(const X& tile, const Position& origin,
                                   const LoadOptions<element_t<X>>& options, const Site& site) {
  ValueId window = compose::slice(tile.record(site), origin.ids(), R, C, limits_of(options), site);
  if (options.fill.id) window = record::fillpad(window, *options.fill.id, site);
  if (options.memory) window = record::place(Op::Place, window, *options.memory, site);
  return {window, site};
}

template <Name Operation, class X, class S>
Like<X> inserted(const X& target, const S& source, const Position& origin, const Site& site) {
  require_element<Operation, X::form.dtype, S::form>();
  require_shapes<may_fit(S::form, X::form), Operation,
                 "the target must be no smaller than the source", X::form, S::form>();
  return {compose::assemble(target.record(site), source.record(site), origin.ids(), site), site};
}

constexpr int period_of(MaskPattern pattern) {
  if (pattern == MaskPattern::all) return 1;
  return pattern <= MaskPattern::odd ? 2 : 4;
}

constexpr int lane_of(MaskPattern pattern) {
  constexpr int lanes[] = {0, 1, 0, 1, 2, 3, 0};
  return lanes[static_cast<int>(pattern)];
}

}  // namespace detail

/// The R x C window at `origin`, taken from the valid region as `load` takes from a tensor.
template <Extent R, Extent C, TileLike X>
Tile<R, C, element_t<X>> slice(const X& tile, const detail::Position& origin,
                               const LoadOptions<element_t<X>>& options = {},
                               detail::Here here = detail::Here::current()) {
  return detail::window_of<R, C>(tile, origin, options, {"slice", here});
}

// Each moves the valid elements `places` further along their row or column, or back if that is
// negative. `fill` takes the places that they leave, and the valid region stays as it is.
#define PTO_SHIFT(name, along)                                                                 \
  template <TileLike X, detail::Operand Fill = int>                                            \
  detail::Like<X> name(const X& tile, detail::IndexOperand places, const Fill& fill = 0,       \
                       detail::Here here = detail::Here::current()) {                          \
    const detail::Site site{#name, here};                                                      \
    return {detail::compose::shift(tile.record(site), detail::Axis::along, places.id,          \
                                   detail::scalar_of<#name, X::form.dtype>(fill, site), site), \
            site};                                                                             \
  }
PTO_SHIFT(row_shift, Cols)
PTO_SHIFT(col_shift, Rows)
#undef PTO_SHIFT

/// A `slice` that is brought to the buffer `space`.
template <Extent R, Extent C, TileLike X>
Tile<R, C, element_t<X>> extract(const X& tile, detail::IndexOperand row, detail::IndexOperand col,
                                 MemorySpace space, detail::Here here = detail::Here::current()) {
  const detail::Site site{"extract", here};
  const MemorySpace first = space == MemorySpace::Vec ? space : MemorySpace::Mat;
  const auto window = detail::window_of<R, C>(tile, {row, col}, {.memory = first}, site);
  return {detail::record::place(detail::Op::Move, window.record(site), space, site), site};
}

/// The valid elements in the top left corner of a larger tile, and `value` everywhere else.
template <Extent R, Extent C, TileLike X, detail::Padding P = PadValue>
Tile<R, C, element_t<X>> fillpad_expand(const X& tile, const P& value = PadValue::zero,
                                        detail::Here here = detail::Here::current()) {
  constexpr detail::Form result = Tile<R, C, element_t<X>>::form;
  detail::require_shapes<
      (R == X::rows || (!R.is_named() && !X::rows.is_named() && R.size > X::rows.size)) &&
          (C == X::cols || (!C.is_named() && !X::cols.is_named() && C.size > X::cols.size)),
      "fillpad_expand", "the result must be no smaller than the tile", result, X::form>();
  return detail::window_of<R, C>(tile, {{0, here}, {0, here}}, {.fill = {value, here}},
                                 {"fillpad_expand", here});
}

/// One element. The launch fails if it is not valid.
template <TileLike X>
Scalar<element_t<X>> read(const X& tile, const detail::Position& position,
                          detail::Here here = detail::Here::current()) {
  const detail::Site site{"read", here};
  return {detail::compose::element(tile.record(site), position.ids(), site), site};
}

/// `target` with the valid elements of `source` at `origin`. They must fit, and make a rectangle
/// together with the target's, which is the new valid region.
template <TileLike X, TileLike S>
detail::Like<X> assemble(const X& target, const S& source, const detail::Position& origin,
                         detail::Here here = detail::Here::current()) {
  return detail::inserted<"assemble">(target, source, origin, {"assemble", here});
}

/// On a tensor, a `store`.
template <detail::TensorOperand P, TileLike S, std::size_t N>
void assemble(const P& target, const S& source, const detail::IndexOperand (&offsets)[N],
              detail::Here here = detail::Here::current()) {
  detail::store_tile<"assemble">({}, source, offsets, target, {}, {"assemble", here});
}

/// Sets one element of a tile variable, as `assemble` would.
template <detail::Operand S, Extent R, Extent C, class T>
void write(const S& scalar, const detail::Position& position, Tile<R, C, T>& tile,
           detail::Here here = detail::Here::current()) {
  tile = detail::inserted<"write">(tile, full<1, 1, T>(scalar, here), position, {"write", here});
}

/// `target` with the R x C tile at `offsets` of `tensor` put at `origin`.
template <Extent R, Extent C, TileLike X, detail::TensorOperand P, std::size_t N>
detail::Like<X> gather_row(const X& target, const P& tensor, const detail::Position& origin,
                           const detail::IndexOperand (&offsets)[N],
                           const LoadOptions<element_t<P>>& options = {},
                           detail::Here here = detail::Here::current()) {
  return detail::inserted<"gather_row">(target, load<R, C>(tensor, offsets, options, here), origin,
                                        {"gather_row", here});
}

/// The columns of `a`, then those of `b`. If `b` has valid columns, all of `a`'s must be valid.
template <TileLike A, TileLike B>
auto concat(const A& a, const B& b, detail::Here here = detail::Here::current()) {
  const detail::Site site{"concat", here};
  detail::require_shapes<A::rows == B::rows && !A::cols.is_named() && !B::cols.is_named(), "concat",
                         "the tiles need equal rows and fixed columns", A::form, B::form>();
  detail::require_element<"concat", A::form.dtype, B::form>();
  return Tile<A::rows, A::cols.size + B::cols.size, element_t<A>>{
      detail::compose::concat(a.record(site), b.record(site), detail::Axis::Cols, site), site};
}

/// The rows of `a`, then those of `b`.
template <TileLike A, TileLike B>
auto concat_rows(const A& a, const B& b, detail::Here here = detail::Here::current()) {
  const detail::Site site{"concat_rows", here};
  detail::require_shapes<A::cols == B::cols && !A::rows.is_named() && !B::rows.is_named(),
                         "concat_rows", "the tiles need equal columns and fixed rows", A::form,
                         B::form>();
  detail::require_element<"concat_rows", A::form.dtype, B::form>();
  return Tile<A::rows.size + B::rows.size, A::cols, element_t<A>>{
      detail::compose::concat(a.record(site), b.record(site), detail::Axis::Rows, site), site};
}

/// The same elements in row-major order. The valid ones must make a rectangle in the new shape.
template <Extent R, Extent C, TileLike X>
Tile<R, C, element_t<X>> reshape(const X& tile, detail::Here here = detail::Here::current()) {
  const detail::Site site{"reshape", here};
  constexpr detail::Form result = Tile<R, C, element_t<X>>::form;
  if constexpr (result.same_shape(X::form)) {
    return {tile.record(site), site};
  } else if constexpr (R == X::cols && C == X::rows && (R == 1 || C == 1)) {
    return {detail::record::transpose(tile.record(site), site), site};
  } else {
    detail::require_shapes<detail::is_fixed(result) && detail::is_fixed(X::form) &&
                               R.size * C.size == X::rows.size * X::cols.size,
                           "reshape", "the shapes need one fixed number of elements", X::form,
                           result>();
    return {detail::compose::reshape(tile.record(site), R, C, site), site};
  }
}

/// The bytes of each row as elements of `T`, so that the columns are rescaled.
template <Element T, TileLike X>
auto reinterpret_view(const X& tile, detail::Here here = detail::Here::current()) {
  static_assert(T::dtype != DType::Bool && X::form.dtype != DType::Bool,
                "pto: reinterpret_view is not defined for Bool elements; convert with cast");
  constexpr int from = detail::bytes_of(X::form.dtype);
  constexpr int to = detail::bytes_of(T::dtype);
  detail::require_shapes<from == to || (!X::cols.is_named() && X::cols.size * from % to == 0),
                         "reinterpret_view",
                         "a row must hold a fixed, whole number of the new elements", X::form>();
  constexpr Extent cols = from == to ? X::cols : Extent{X::cols.size * from / to};
  const detail::Site site{"reinterpret_view", here};
  return Tile<X::rows, cols, T>{detail::compose::reinterpret(tile.record(site), T::dtype, site),
                                site};
}

/// The columns of `Pattern`.
template <MaskPattern Pattern, TileLike X>
auto gather_mask(const X& tile, detail::Here here = detail::Here::current()) {
  constexpr int period = detail::period_of(Pattern);
  detail::require_shapes<!X::cols.is_named() && X::cols.size % period == 0, "gather_mask",
                         "the columns must be a fixed multiple of the pattern's length", X::form>();
  return detail::window_of<X::rows, X::cols.size / period>(
      tile, {{0, here}, {detail::lane_of(Pattern), here}}, {.col_step = period},
      {"gather_mask", here});
}

/// `target` with `source` in the columns of `Pattern`. Their valid regions must correspond.
template <MaskPattern Pattern, TileLike X, TileLike S>
detail::Like<X> scatter_mask(const X& target, const S& source,
                             detail::Here here = detail::Here::current()) {
  constexpr int period = detail::period_of(Pattern);
  detail::require_shapes<
      X::rows == S::rows && !S::cols.is_named() && X::cols == S::cols.size * period, "scatter_mask",
      "the source needs one fixed column for each that the pattern takes", X::form, S::form>();
  detail::require_element<"scatter_mask", X::form.dtype, S::form>();
  const detail::Site site{"scatter_mask", here};
  return {detail::compose::interleave(target.record(site), source.record(site), period,
                                      detail::lane_of(Pattern), site),
          site};
}

}  // namespace pto
