// Reductions over the valid elements of each row or column, and the broadcasts that undo them.
#pragma once

#include <pto/lang/elementwise.hpp>

namespace pto {
namespace detail {

/// `tile` with the axis `Along` shrunk to one element.
template <Axis Along>
constexpr Form collapsed(Form tile) {
  (Along == Axis::Rows ? tile.rows : tile.cols) = 1;
  return tile;
}

template <Name Operation, Op Combiner, Axis Along, class X>
auto reduce(const X& tile, const Site& site, std::optional<ValueId> scratch = {}) {
  using T = std::conditional_t<Combiner == Op::Add || Combiner == Op::Mul, accum_t<element_t<X>>,
                               element_t<X>>;
  require_accepted<Operation, Combiner, T::dtype>();
  constexpr Form result = collapsed<Along>(X::form);
  const ValueId terms =
      record::elementwise(Op::Cast, T::dtype, {tile_of<Operation>(tile, site)}, site);
  return Tile<result.rows, result.cols, T>{record::reduce(Combiner, Along, terms, scratch, site),
                                           site};
}

template <Name Operation, Form Reduced, Form Scratch>
constexpr void require_scratch() {
  if constexpr (!Reduced.same_shape(Scratch)) {
    [[maybe_unused]] ShapeError<Message{} + Operation.view() + ": the scratch is " + Scratch +
                                " but the tile is " + Reduced +
                                "; give it the tile's shape, or leave it out"> error;
  }
}

/// Repeats `vector` along `Along` to the shape `Target`.
template <Name Operation, Axis Along, Form Target, class V>
auto expand(const V& vector, const Site& site) {
  if constexpr (!V::form.same_shape(collapsed<Along>(Target))) {
    [[maybe_unused]] ShapeError<Message{} + Operation.view() + ": expanding to " + Target +
                                " needs a vector of " + collapsed<Along>(Target) + ", not " +
                                V::form + "; row_ takes [R, 1] and col_ takes [1, C]"> error;
  }
  const Extent& extent = Along == Axis::Rows ? Target.rows : Target.cols;
  return Leaf<Target.with(V::form.dtype)>{
      record::broadcast(tile_of<Operation>(vector, site), Along, extent, site)};
}

}  // namespace detail

#define PTO_REDUCTION(name, combiner, along)                                                       \
  template <detail::Traced X>                                                                      \
  auto name(const X& tile, detail::Here here = detail::Here::current()) {                          \
    return detail::reduce<#name, detail::Op::combiner, detail::Axis::along>(tile, {#name, here});  \
  }                                                                                                \
  template <detail::Traced X, TileLike S>                                                          \
  auto name(const X& tile, const S& scratch, detail::Here here = detail::Here::current()) {        \
    detail::require_scratch<#name, X::form, S::form>();                                            \
    const detail::Site site{#name, here};                                                          \
    return detail::reduce<#name, detail::Op::combiner, detail::Axis::along>(tile, site,            \
                                                                            scratch.record(site)); \
  }
PTO_REDUCTION(row_sum, Add, Cols)
PTO_REDUCTION(row_prod, Mul, Cols)
PTO_REDUCTION(row_max, Max, Cols)
PTO_REDUCTION(row_min, Min, Cols)
PTO_REDUCTION(col_sum, Add, Rows)
PTO_REDUCTION(col_prod, Mul, Rows)
PTO_REDUCTION(col_max, Max, Rows)
PTO_REDUCTION(col_min, Min, Rows)
#undef PTO_REDUCTION

#define PTO_EXPANSION(name, code, along)                                               \
  template <TileLike X, detail::Traced V>                                              \
  auto name(X&& tile, const V& vector, detail::Here here = detail::Here::current()) {  \
    const detail::Site site{#name, here};                                              \
    return detail::apply<#name, detail::Op::code>(                                     \
        site, std::forward<X>(tile),                                                   \
        detail::expand<#name, detail::Axis::along, detail::form_of<X>>(vector, site)); \
  }
PTO_EXPANSION(row_expand_add, Add, Cols)
PTO_EXPANSION(row_expand_sub, Sub, Cols)
PTO_EXPANSION(row_expand_mul, Mul, Cols)
PTO_EXPANSION(row_expand_div, Div, Cols)
PTO_EXPANSION(row_expand_max, Max, Cols)
PTO_EXPANSION(row_expand_min, Min, Cols)
PTO_EXPANSION(col_expand_add, Add, Rows)
PTO_EXPANSION(col_expand_sub, Sub, Rows)
PTO_EXPANSION(col_expand_mul, Mul, Rows)
PTO_EXPANSION(col_expand_div, Div, Rows)
PTO_EXPANSION(col_expand_max, Max, Rows)
PTO_EXPANSION(col_expand_min, Min, Rows)
#undef PTO_EXPANSION

/// exp(tile[i, j] - vector[i]).
template <TileLike X, detail::Traced V>
auto row_expand_expdif(X&& tile, const V& vector, detail::Here here = detail::Here::current()) {
  return exp(row_expand_sub(std::forward<X>(tile), vector, here), here);
}

/// exp(tile[i, j] - vector[j]).
template <TileLike X, detail::Traced V>
auto col_expand_expdif(X&& tile, const V& vector, detail::Here here = detail::Here::current()) {
  return exp(col_expand_sub(std::forward<X>(tile), vector, here), here);
}

/// Repeats an [R, 1] vector across C columns.
template <Extent C, TileLike V>
Tile<V::rows, C, element_t<V>> row_expand(const V& vector,
                                          detail::Here here = detail::Here::current()) {
  constexpr detail::Form target = Tile<V::rows, C, element_t<V>>::form;
  return {detail::expand<"row_expand", detail::Axis::Cols, target>(vector, {"row_expand", here}),
          here};
}

/// Repeats a [1, C] vector down R rows.
template <Extent R, TileLike V>
Tile<R, V::cols, element_t<V>> col_expand(const V& vector,
                                          detail::Here here = detail::Here::current()) {
  constexpr detail::Form target = Tile<R, V::cols, element_t<V>>::form;
  return {detail::expand<"col_expand", detail::Axis::Rows, target>(vector, {"col_expand", here}),
          here};
}

}  // namespace pto
