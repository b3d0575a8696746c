// PyPTO's names for what C++ says with an operator or a short expression.
#pragma once

#include <pto/lang/make.hpp>
#include <pto/lang/rounding.hpp>

namespace pto {
namespace detail {

template <Name Operation, class A, class B>
auto compare(const A& a, const B& b, CmpMode mode, const Site& site) {
  using Result = Like<decltype(apply<Operation, Op::Lt>(site, a, b))>;
  constexpr Op comparisons[] = {Op::Eq, Op::Ne, Op::Lt, Op::Le, Op::Gt, Op::Ge};
  constexpr DType common = common_form<A, B>.dtype;
  return Result{record::elementwise(comparisons[static_cast<int>(mode)], common,
                                    {value_of(a, common, site), value_of(b, common, site)}, site),
                site};
}

}  // namespace detail

#define PTO_SCALAR_FORM(name, general)                                                \
  template <TileLike X, detail::Operand S>                                            \
  auto name(X&& tile, const S& scalar, detail::Here here = detail::Here::current()) { \
    detail::require_scalar<#name, detail::form_of<S>>();                              \
    return general(std::forward<X>(tile), scalar, here);                              \
  }
PTO_SCALAR_FORM(adds, add)
PTO_SCALAR_FORM(subs, sub)
PTO_SCALAR_FORM(muls, mul)
PTO_SCALAR_FORM(divs, div)
PTO_SCALAR_FORM(rems, rem)
PTO_SCALAR_FORM(fmods, fmod)
PTO_SCALAR_FORM(maximums, maximum)
PTO_SCALAR_FORM(minimums, minimum)
PTO_SCALAR_FORM(ands, and_)
PTO_SCALAR_FORM(ors, or_)
PTO_SCALAR_FORM(xors, xor_)
PTO_SCALAR_FORM(shls, shl)
PTO_SCALAR_FORM(shrs, shr)
#undef PTO_SCALAR_FORM

// Each gives `first(a, b) + c`.
#define PTO_THEN_ADD(name, first)                                                              \
  template <TileLike A, detail::Operand B, TileLike C>                                         \
  auto name(const A& a, const B& b, const C& c, detail::Here here = detail::Here::current()) { \
    return add(first(a, b, here), c, here);                                                    \
  }
PTO_THEN_ADD(addc, add)
PTO_THEN_ADD(addsc, adds)
PTO_THEN_ADD(subc, sub)
PTO_THEN_ADD(subsc, subs)
#undef PTO_THEN_ADD

#define PTO_OF_SCALARS(name, general)                                                  \
  template <class A, class B>                                                          \
    requires detail::TracedPair<A, B>                                                  \
  auto name(const A& a, const B& b, detail::Here here = detail::Here::current()) {     \
    if constexpr (detail::common_form<A, B>.is_tile()) {                               \
      [[maybe_unused]] ShapeError<                                                     \
          detail::Message{#name " is for scalars, not "} + detail::common_form<A, B> + \
          "; use " #general " for each element, or row_" #name " for each row"> error; \
    }                                                                                  \
    return general(a, b, here);                                                        \
  }
PTO_OF_SCALARS(max, maximum)
PTO_OF_SCALARS(min, minimum)
#undef PTO_OF_SCALARS

template <detail::Traced X>
auto not_(X&& x) {  // NOLINT(readability-identifier-naming)
  return ~std::forward<X>(x);
}

/// `x` where it is positive, and `x * slope` elsewhere.
template <TileLike X, detail::Operand S>
auto prelu(const X& x, const S& slope, detail::Here here = detail::Here::current()) {
  return where(detail::apply<"prelu", detail::Op::Gt>({"prelu", here}, x, 0), x,
               mul(x, slope, here), here);
}

template <TileLike X, detail::Operand S>
auto lrelu(const X& x, const S& slope, detail::Here here = detail::Here::current()) {
  detail::require_scalar<"lrelu", detail::form_of<S>>();
  return prelu(x, slope, here);
}

/// A tile of Bool.
template <TileLike A, detail::Operand B>
auto cmp(const A& a, const B& b, CmpMode mode = CmpMode::eq,
         detail::Here here = detail::Here::current()) {
  return detail::compare<"cmp">(a, b, mode, {"cmp", here});
}

template <TileLike X, detail::Operand S>
auto cmps(const X& tile, const S& scalar, CmpMode mode = CmpMode::eq,
          detail::Here here = detail::Here::current()) {
  detail::require_scalar<"cmps", detail::form_of<S>>();
  return detail::compare<"cmps">(tile, scalar, mode, {"cmps", here});
}

template <TileLike M, TileLike A, TileLike B>
auto sel(const M& mask, const A& a, const B& b, detail::Here here = detail::Here::current()) {
  return where(mask, a, b, here);
}

template <TileLike M, TileLike X, detail::Operand S>
auto sels(const M& mask, const X& tile, const S& scalar,
          detail::Here here = detail::Here::current()) {
  detail::require_scalar<"sels", detail::form_of<S>>();
  return where(mask, tile, scalar, here);
}

/// The same as `transpose`: the compiler decides whether anything moves.
template <TileLike X>
auto transpose_view(const X& tile, detail::Here here = detail::Here::current()) {
  return transpose(tile, here);
}

/// The number of this iteration of the grid, counting from zero in row-major order.
inline Index get_block_idx(detail::Here here = detail::Here::current()) {
  const detail::Site site{"get_block_idx", here};
  return {detail::compose::block_index(site), site};
}

/// How many iterations the grid has.
inline Index get_block_num(detail::Here here = detail::Here::current()) {
  const detail::Site site{"get_block_num", here};
  return {detail::compose::block_count(site), site};
}

/// Always zero: no device splits an iteration between programs.
inline Index get_subblock_idx(detail::Here here = detail::Here::current()) { return {0, here}; }

}  // namespace pto
