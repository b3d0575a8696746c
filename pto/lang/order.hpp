// Operations on the order of the valid elements of a row: positions of extremes, and
// sorting. Sorts are descending, with NaN first, and the lower index first among equal values.
#pragma once

#include <pto/lang/reduce.hpp>
#include <pto/lang/shape.hpp>
#include <pto/lang/spellings.hpp>

namespace pto {

template <Extent R, Extent C, class T>
struct Sorted {
  Tile<R, C, T> values;
  Tile<R, C, INT32> indices;
};

template <Extent R, Extent C>
struct Matches {
  Tile<R, C, INT32> indices;  ///< In rising order, then -1.
  Tile<R, 1, INT32> count;    ///< Of all matches, even those that found no room.
};

namespace detail {

template <Name Operation, class X, class I>
Sorted<X::rows, X::cols, element_t<X>> sorted_runs(const X& values, const I& indices,
                                                   std::optional<ValueId> run, const Site& site) {
  require_accepted<Operation, Op::Lt, X::form.dtype>();
  require_same_shape<Operation, X::form, I::form>();
  require_element<Operation, DType::INT32, I::form>();
  const compose::Pair sorted =
      compose::sort({values.record(site), indices.record(site)}, run, site);
  return {{sorted.first, site}, {sorted.second, site}};
}

template <Extent R, Extent C, class T>
Sorted<R, C, T> side_by_side(Here /*here*/, const Sorted<R, C, T>& only) {
  return only;
}

template <class First, class Second, class... Rest>
auto side_by_side(Here here, const First& first, const Second& second, const Rest&... rest) {
  using Values = decltype(concat(first.values, second.values));
  return side_by_side(
      here,
      Sorted<Values::rows, Values::cols, element_t<Values>>{
          concat(first.values, second.values, here), concat(first.indices, second.indices, here)},
      rest...);
}

template <class... Runs>
auto merged(Here here, const Runs&... runs) {
  const auto all = side_by_side(here, runs...);
  return sorted_runs<"mrgsort">(all.values, all.indices, std::nullopt, {"mrgsort", here});
}

template <class X>
concept SortedRuns = TileLike<decltype(X::values)> && TileLike<decltype(X::indices)>;

}  // namespace detail

// Each gives the INT32 position of the first extreme, or of the first NaN; -1 among no elements.
#define PTO_POSITION_OF_EXTREME(name, extreme, along)                                             \
  template <TileLike X>                                                                           \
  auto name(const X& tile, detail::Here here = detail::Here::current()) {                         \
    const detail::Site site{#name, here};                                                         \
    constexpr detail::Form line = detail::collapsed<detail::Axis::along>(X::form);                \
    return Tile<line.rows, line.cols, INT32>{                                                     \
        detail::compose::arg_extreme(detail::Op::extreme, detail::Axis::along, tile.record(site), \
                                     site),                                                       \
        site};                                                                                    \
  }                                                                                               \
  template <TileLike X, TileLike S>                                                               \
  auto name(const X& tile, const S& /*scratch*/, detail::Here here = detail::Here::current()) {   \
    detail::require_scratch<#name, X::form, S::form>();                                           \
    return name(tile, here);                                                                      \
  }
PTO_POSITION_OF_EXTREME(row_argmax, Max, Cols)
PTO_POSITION_OF_EXTREME(row_argmin, Min, Cols)
PTO_POSITION_OF_EXTREME(col_argmax, Max, Rows)
PTO_POSITION_OF_EXTREME(col_argmin, Min, Rows)
#undef PTO_POSITION_OF_EXTREME

/// Each row in order, with the columns that its elements came from.
template <TileLike X>
Sorted<X::rows, X::cols, element_t<X>> row_sort(const X& tile,
                                                detail::Here here = detail::Here::current()) {
  const detail::Site site{"row_sort", here};
  detail::require_accepted<"row_sort", detail::Op::Lt, X::form.dtype>();
  const detail::compose::Pair sorted = detail::compose::sort_rows(tile.record(site), X::cols, site);
  return {{sorted.first, site}, {sorted.second, site}};
}

/// The first K columns of `row_sort`. Fewer are valid if the row has fewer valid elements.
template <Extent K, TileLike X>
Sorted<X::rows, K, element_t<X>> row_topk(const X& tile,
                                          detail::Here here = detail::Here::current()) {
  const detail::Site site{"row_topk", here};
  constexpr detail::Form result = Tile<X::rows, K, element_t<X>>::form;
  detail::require_accepted<"row_topk", detail::Op::Lt, X::form.dtype>();
  detail::require_shapes<!K.is_named() && detail::may_fit(result, X::form), "row_topk",
                         "the result needs fixed columns, and no more than the tile", result,
                         X::form>();
  const detail::compose::Pair top = detail::compose::top(tile.record(site), K, site);
  return {{top.first, site}, {top.second, site}};
}

/// Sorts each run of 32 columns. The indices move with their values, and break ties.
template <TileLike X, TileLike I>
auto sort32(const X& values, const I& indices, detail::Here here = detail::Here::current()) {
  return detail::sorted_runs<"sort32">(values, indices, detail::IndexOperand{32, here}.id,
                                       {"sort32", here});
}

/// Merges each four neighbouring runs of `run` columns into one.
template <detail::SortedRuns A>
A mrgsort(const A& runs, detail::IndexOperand run, detail::Here here = detail::Here::current()) {
  const detail::Site site{"mrgsort", here};
  const detail::ValueId merged = detail::record::elementwise(
      detail::Op::Mul, DType::INT64, {run.id, detail::IndexOperand{4, here}.id}, site);
  return detail::sorted_runs<"mrgsort">(runs.values, runs.indices, merged, site);
}

/// Merges two to four sorted tiles, whose valid regions must suit `concat`.
template <detail::SortedRuns A, detail::SortedRuns B>
auto mrgsort(const A& a, const B& b, detail::Here here = detail::Here::current()) {
  return detail::merged(here, a, b);
}

template <detail::SortedRuns A, detail::SortedRuns B, detail::SortedRuns C>
auto mrgsort(const A& a, const B& b, const C& c, detail::Here here = detail::Here::current()) {
  return detail::merged(here, a, b, c);
}

template <detail::SortedRuns A, detail::SortedRuns B, detail::SortedRuns C, detail::SortedRuns D>
auto mrgsort(const A& a, const B& b, const C& c, const D& d,
             detail::Here here = detail::Here::current()) {
  return detail::merged(here, a, b, c, d);
}

/// For each row, the first C columns where `cmp(tile, value, mode)` holds, each plus `offset`.
template <Extent C, TileLike X, detail::Operand S>
Matches<X::rows, C> gather_compare(const X& tile, const S& value, CmpMode mode = CmpMode::eq,
                                   detail::IndexOperand offset = 0,
                                   detail::Here here = detail::Here::current()) {
  static_assert(!C.is_named(),
                "pto: gather_compare needs a fixed number of columns for its result");
  const detail::Site site{"gather_compare", here};
  const detail::ValueId mask =
      detail::compare<"gather_compare">(tile, value, mode, site).record(site);
  const detail::compose::Pair found = detail::compose::find_all(
      mask, C.size, detail::record::adopt(offset.id, DType::INT32, site), site);
  return {{found.first, site}, {found.second, site}};
}

}  // namespace pto
