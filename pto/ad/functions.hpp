// Derivatives of functions of tiles, inside a kernel. Where a function takes or gives several
// tiles, a std::tuple of them stands in place of one.
#pragma once

#include <array>
#include <tuple>
#include <utility>

#include <pto/lang/control.hpp>
#include <pto/lang/regions.hpp>

namespace pto::detail {

template <class X>
inline constexpr bool kIsTuple = false;
template <class... Xs>
inline constexpr bool kIsTuple<std::tuple<Xs...>> = true;
template <class A, class B>
inline constexpr bool kIsTuple<std::pair<A, B>> = true;

/// The variables that hold a tile, or each tile of a tuple.
template <class... Variables>
struct Bundle {
  static constexpr std::size_t kCount = sizeof...(Variables);
  using Ids = std::array<ValueId, kCount>;

  static std::tuple<Variables...> hold(std::span<const ValueId> ids, const Site& site) {
    return [&]<std::size_t... K>(std::index_sequence<K...>) {
      return std::tuple<Variables...>{Variables{ids[K], site}...};
    }(std::index_sequence_for<Variables...>{});
  }

  /// Records `given`, which must have these variables' shapes and types.
  template <Name Operation, class X>
  static Ids record(const X& given, const Site& site) {
    const auto each = [&]<class... Xs>(const Xs&... tiles) -> Ids {
      static_assert(
          sizeof...(Xs) == kCount,
          "pto: a derivative takes one tangent for each input, and one cotangent for each result");
      static_assert((Traced<Xs> && ...),
                    "pto: a derivative is of tiles or Scalars, and a C++ number is neither");
      (require_same_shape<Operation, as_tile(Variables::form), as_tile(Xs::form)>(), ...);
      (require_element<Operation, Variables::form.dtype, as_tile(Xs::form)>(), ...);
      (require_accepted<Operation, Op::Exp, Xs::form.dtype>(), ...);
      return {tiles.record(site)...};
    };
    if constexpr (kIsTuple<X>)
      return std::apply(each, given);
    else
      return each(given);
  }

 private:
  static constexpr Form as_tile(Form form) {
    return {Kind::Tile, form.dtype, form.rows, form.cols};
  }
};

template <class X>
struct BundleOf {
  static_assert(Traced<X>,
                "pto: a derivative takes and gives tiles or Scalars; make a C++ number one with "
                "full or Scalar");
  using type = Bundle<Like<X>>;
};
template <class... Xs>
struct BundleOf<std::tuple<Xs...>> {
  using type = Bundle<Like<Xs>...>;
};
template <class A, class B>
struct BundleOf<std::pair<A, B>> : BundleOf<std::tuple<A, B>> {};

template <class X>
using bundle_t = typename BundleOf<std::remove_cvref_t<X>>::type;

/// A tuple if `X` is one, and else a tile.
template <class X>
auto held_like(std::span<const ValueId> ids, const Site& site) {
  if constexpr (kIsTuple<X>)
    return bundle_t<X>::hold(ids, site);
  else
    return Like<X>{ids[0], site};
}

template <std::size_t M, std::size_t N>
std::array<ValueId, M + N> joined(const std::array<ValueId, M>& first,
                                  const std::array<ValueId, N>& second) {
  std::array<ValueId, M + N> both;
  std::ranges::copy(second, std::ranges::copy(first, both.begin()).out);
  return both;
}

/// Traces `f` in the region of a Jvp or Vjp at `x`. `seed(y)` records a Vjp's cotangents.
template <Name Operation, Op Mode, class X, class F, class Seed>
auto differentiate(F& f, std::span<const ValueId> operands, const Seed& seed, const Site& site) {
  typename bundle_t<X>::Ids parameters;
  record::open_derivative(Mode, operands, parameters, site);
  OpenRegion region{site};
  auto inputs = bundle_t<X>::hold(parameters, site);
  static_assert(!std::is_void_v<decltype(std::apply(f, inputs))>,
                "pto: the function to be differentiated returns nothing");
  const auto y = std::apply(f, inputs);

  using Y = std::remove_const_t<decltype(y)>;
  using Derivative = std::conditional_t<Mode == Op::Jvp, Y, X>;
  const auto outputs = bundle_t<Y>::template record<Operation>(y, site);
  std::array<ValueId, bundle_t<Y>::kCount + bundle_t<Derivative>::kCount> results;
  record::close_derivative(outputs, seed(y), results, site);
  region.release();
  return std::tuple{held_like<Y>(results, site),
                    held_like<Derivative>(std::span{results}.subspan(outputs.size()), site)};
}

template <Name Operation, class F, class X, class U>
auto forward_mode(F& f, const X& x, const U& u, const Site& site) {
  const auto inputs = bundle_t<X>::template record<Operation>(x, site);
  const auto operands = joined(inputs, bundle_t<X>::template record<Operation>(u, site));
  return differentiate<Operation, Op::Jvp, X>(
      f, operands, [](const auto& /*y*/) { return std::span<const ValueId>{}; }, site);
}

template <Name Operation, class F, class X>
auto gradient_of_sum(F& f, const X& x, const Site& site) {
  const auto ones = [&]<class Y>(const Y& y) {
    static_assert(!kIsTuple<Y>, "pto: a gradient is of a function that gives one tile");
    return std::array{
        compose::spread(y.record(site), record::constant(1, Y::form.dtype, site), site)};
  };
  return std::get<1>(differentiate<Operation, Op::Vjp, X>(
      f, bundle_t<X>::template record<Operation>(x, site), ones, site));
}

/// What `ad::with_jvp` makes.
template <class F, class Rule>
struct WithRule {
  F f;
  Rule rule;
  Site site;

  template <Traced... Xs>
  auto operator()(const Xs&... x) const {
    using Inputs = Bundle<Like<Xs>...>;
    const auto given = Inputs::template record<"with_jvp">(std::tie(x...), site);
    auto ids = given;
    for (ValueId& id : ids) id = record::freeze(id, site);
    auto frozen = Inputs::hold(ids, site);
    const auto y = std::apply(f, frozen);

    using Y = std::remove_const_t<decltype(y)>;
    static_assert(!kIsTuple<Y>, "pto: with_jvp takes a function that gives one tile");
    auto value = bundle_t<Y>::template record<"with_jvp">(y, site);
    record::open_derivative(Op::WithJvp, joined(value, given), ids, site);
    OpenRegion region{site};
    const auto tangent = bundle_t<Y>::template record<"with_jvp">(
        tangent_at(Inputs::hold(given, site), Inputs::hold(ids, site)), site);
    record::close_derivative(tangent, {}, value, site);
    region.release();
    return held_like<Y>(value, site);
  }

 private:
  template <class... Xs>
  [[nodiscard]] auto tangent_at(std::tuple<Xs...> x, std::tuple<Xs...> u) const {
    if constexpr (sizeof...(Xs) == 1)
      return rule(std::get<0>(x), std::get<0>(u));
    else if constexpr (std::is_invocable_v<const Rule&, Xs&..., Xs&...>)
      return std::apply(
          [&](Xs&... at) {
            return std::apply([&](Xs&... along) { return rule(at..., along...); }, u);
          },
          x);
    else
      return rule(x, u);
  }
};

}  // namespace pto::detail

namespace pto::ad {

/// `f(x)`, and its derivative along `u`.
template <class F, class X, class U>
auto jvp(F&& f, const X& x, const U& u, detail::Here here = detail::Here::current()) {
  return detail::forward_mode<"ad::jvp">(f, x, u, {"ad::jvp", here});
}

/// `f(x)`, and `g` times its Jacobian.
template <class F, class X, class G>
auto vjp(F&& f, const X& x, const G& g, detail::Here here = detail::Here::current()) {
  const detail::Site site{"ad::vjp", here};
  // Recorded first, since `f` may assign to it.
  const auto cotangents =
      detail::held_like<G>(detail::bundle_t<G>::template record<"ad::vjp">(g, site), site);
  const auto seed = [&]<class Y>(const Y& /*y*/) {
    return detail::bundle_t<Y>::template record<"ad::vjp">(cotangents, site);
  };
  return detail::differentiate<"ad::vjp", detail::Op::Vjp, X>(
      f, detail::bundle_t<X>::template record<"ad::vjp">(x, site), seed, site);
}

/// The gradient of the sum of the valid elements of `f(x)`.
template <class F, class X>
auto grad(F&& f, const X& x, detail::Here here = detail::Here::current()) {
  return detail::gradient_of_sum<"ad::grad">(f, x, {"ad::grad", here});
}

/// The derivative of `grad` along `u`.
template <class F, class X, class U>
auto hvp(F&& f, const X& x, const U& u, detail::Here here = detail::Here::current()) {
  const detail::Site site{"ad::hvp", here};
  const auto gradient = [&](const auto&... inputs) {
    if constexpr (detail::kIsTuple<X>)
      return detail::gradient_of_sum<"ad::hvp">(f, std::tie(inputs...), site);
    else
      return detail::gradient_of_sum<"ad::hvp">(f, inputs..., site);
  };
  return std::get<1>(detail::forward_mode<"ad::hvp">(gradient, x, u, site));
}

/// `x`, with no derivative at any order.
template <detail::Traced X>
detail::Like<X> constant(const X& x, detail::Here here = detail::Here::current()) {
  const detail::Site site{"ad::constant", here};
  return {detail::record::freeze(x.record(site), site), site};
}

/// A function like `f`, whose tangent at `x` along `u` is `rule(x, u)`. The rule is linear in `u`.
template <class F, class Rule>
auto with_jvp(F f, Rule rule, detail::Here here = detail::Here::current()) {
  return detail::WithRule<F, Rule>{std::move(f), std::move(rule), {"ad::with_jvp", here}};
}

}  // namespace pto::ad
