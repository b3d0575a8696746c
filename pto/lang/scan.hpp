// Scans and reductions along rows or columns, with the user's own combiner. That is a function of
// scalars: the earlier element of each tile, then the later one of each. It must be associative.
#pragma once

#include <array>
#include <tuple>

#include <pto/lang/composites.hpp>
#include <pto/lang/reduce.hpp>

namespace pto {

namespace detail {

struct ScanOptions {
  /// Starts from the last valid element, which then counts as the earliest.
  bool reversed = false;
};

template <class X>
auto as_tuple(const X& one) {
  return std::tuple<const X&>{one};
}
template <class... Xs>
auto as_tuple(const std::tuple<Xs...>& several) {
  return std::make_from_tuple<std::tuple<const Xs&...>>(several);
}

template <class A, class B>
auto as_tuple(const std::pair<A, B>& two) {
  return std::tuple<const A&, const B&>{two.first, two.second};
}

/// What a scan or reduction of the tiles `Xs` does with C++ types.
template <Name Operation, class Function, class... Xs>
class TypedCombiner final : public Combiner {
 public:
  static constexpr std::size_t kCount = sizeof...(Xs);
  using Ids = std::array<ValueId, kCount>;

  TypedCombiner(const Function& function, const Site& site) : function_(function), site_(site) {
    (require_tile<Operation, form_of<Xs>>(), ...);
    (require_same_shape<Operation, common_form<Xs...>, form_of<Xs>>(), ...);
    if constexpr (!std::is_invocable_v<const Function&, const Scalar<element_t<Xs>>&...,
                                       const Scalar<element_t<Xs>>&...>) {
      [[maybe_unused]] TypeError<
          Message{} + Operation.view() + ": the combiner must take " + std::int64_t{2 * kCount} +
          " scalars, as auto: the earlier of each tile, then the later"> error;
    }
  }

  void operator()(std::span<const ValueId> given, std::span<ValueId> results) const override {
    [&]<std::size_t... K>(std::index_sequence<K...>) {
      const std::tuple earlier{Scalar<element_t<Xs>>{given[K], site_}...};
      const std::tuple later{Scalar<element_t<Xs>>{given[kCount + K], site_}...};
      const Ids combined =
          scalars(as_tuple(function_(std::get<K>(earlier)..., std::get<K>(later)...)));
      ((results[K] = combined[K]), ...);
    }(std::index_sequence_for<Xs...>{});
  }

  /// Records one scalar for each tile, in that tile's type.
  template <class... Values>
  [[nodiscard]] Ids scalars(const std::tuple<Values...>& values) const {
    if constexpr (sizeof...(Values) == kCount) {
      return std::apply(
          [&](const Values&... value) {
            return Ids{scalar_of<Operation, form_of<Xs>.dtype>(value, site_)...};
          },
          values);
    } else {
      return TypeError<Message{} + Operation.view() + ": " + std::int64_t{kCount} +
                       " tiles need a std::tuple of as many scalars, not " +
                       std::int64_t{sizeof...(Values)}>{};
    }
  }

  [[nodiscard]] Ids recorded(const std::tuple<Xs...>& tiles) const {
    return std::apply([&](const auto&... tile) { return Ids{tile.record(site_)...}; }, tiles);
  }

  template <Form Result>
  [[nodiscard]] auto tiles(const Ids& ids) const {
    return [&]<std::size_t... K>(std::index_sequence<K...>) {
      return std::tuple{Tile<Result.rows, Result.cols, element_t<Xs>>{ids[K], site_}...};
    }(std::index_sequence_for<Xs...>{});
  }

 private:
  const Function& function_;
  Site site_;
};

template <Name Operation, Axis Along, class Function, class... Xs>
auto scan(const std::tuple<Xs...>& tiles, const Function& function, const ScanOptions& options,
          const Site& site) {
  const TypedCombiner<Operation, Function, Xs...> combiner{function, site};
  auto ids = combiner.recorded(tiles);
  compose::scan(ids, combiner, Along, options.reversed, site);
  return combiner.template tiles<common_form<Xs...>>(ids);
}

template <Name Operation, Axis Along, class Identities, class Function, class... Xs>
auto fold(const std::tuple<Xs...>& tiles, const Identities& identities, const Function& function,
          const Site& site) {
  const TypedCombiner<Operation, Function, Xs...> combiner{function, site};
  auto ids = combiner.recorded(tiles);
  compose::fold(ids, combiner.scalars(identities), combiner, Along, site);
  return combiner.template tiles<collapsed<Along>(common_form<Xs...>)>(ids);
}

}  // namespace detail

// Each combines every valid element with all before it. Tiles in a tuple are scanned together.
#define PTO_SCAN(name, along)                                                                 \
  template <class... Xs, class Function>                                                      \
  auto name(const std::tuple<Xs...>& tiles, const Function& combiner,                         \
            const detail::ScanOptions& options = {},                                          \
            detail::Here here = detail::Here::current()) {                                    \
    return detail::scan<#name, detail::Axis::along>(tiles, combiner, options, {#name, here}); \
  }                                                                                           \
  template <detail::Traced X, class Function>                                                 \
  auto name(const X& tile, const Function& combiner, const detail::ScanOptions& options = {}, \
            detail::Here here = detail::Here::current()) {                                    \
    return std::get<0>(name(detail::as_tuple(tile), combiner, options, here));                \
  }
PTO_SCAN(row_scan, Cols)
PTO_SCAN(col_scan, Rows)
#undef PTO_SCAN

// Each combines the valid elements in order. `identity` is the result for no elements.
#define PTO_FOLD(name, along)                                                                     \
  template <class... Xs, class... Identities, class Function>                                     \
  auto name(const std::tuple<Xs...>& tiles, const std::tuple<Identities...>& identities,          \
            const Function& combiner, detail::Here here = detail::Here::current()) {              \
    return detail::fold<#name, detail::Axis::along>(tiles, identities, combiner, {#name, here});  \
  }                                                                                               \
  template <detail::Traced X, detail::Operand Identity, class Function>                           \
  auto name(const X& tile, const Identity& identity, const Function& combiner,                    \
            detail::Here here = detail::Here::current()) {                                        \
    return std::get<0>(name(detail::as_tuple(tile), detail::as_tuple(identity), combiner, here)); \
  }
PTO_FOLD(row_reduce, Cols)
PTO_FOLD(col_reduce, Rows)
#undef PTO_FOLD

// Each gives the sum of an element and all before it, in `accum_t`.
#define PTO_RUNNING_SUM(name, along)                                                            \
  template <TileLike X>                                                                         \
  Tile<X::rows, X::cols, accum_t<element_t<X>>> name(                                           \
      const X& tile, const detail::ScanOptions& options,                                        \
      detail::Here here = detail::Here::current()) {                                            \
    const detail::Site site{#name, here};                                                       \
    const detail::ValueId terms = detail::record::elementwise(                                  \
        detail::Op::Cast, accum_t<element_t<X>>::dtype, {tile.record(site)}, site);             \
    return {detail::compose::cumsum(terms, detail::Axis::along, options.reversed, site), site}; \
  }                                                                                             \
  template <TileLike X>                                                                         \
  auto name(const X& tile, detail::Here here = detail::Here::current()) {                       \
    return name(tile, detail::ScanOptions{}, here);                                             \
  }
PTO_RUNNING_SUM(row_cumsum, Cols)
PTO_RUNNING_SUM(col_cumsum, Rows)
#undef PTO_RUNNING_SUM

}  // namespace pto
