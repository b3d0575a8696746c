// Functions that a program may already have written for itself. They take a tile by its base class,
// so that the program's own overload is the better match.
#pragma once

#include <pto/lang/elementwise.hpp>

namespace pto {

#define PTO_YIELDING_FUNCTION(name, code)                                                   \
  template <detail::Traced X>                                                               \
  auto name(const detail::Operators<X>& x, detail::Here here = detail::Here::current()) {   \
    return detail::apply<#name, detail::Op::code>({#name, here}, static_cast<const X&>(x)); \
  }
PTO_YIELDING_FUNCTION(expm1, Expm1)
PTO_YIELDING_FUNCTION(log2, Log2)
PTO_YIELDING_FUNCTION(erfc, Erfc)
#undef PTO_YIELDING_FUNCTION

template <detail::Traced A, detail::Operand B>
auto pow(const detail::Operators<A>& a, const B& b, detail::Here here = detail::Here::current()) {
  return detail::apply<"pow", detail::Op::Pow>({"pow", here}, static_cast<const A&>(a), b);
}

template <detail::Operand A, detail::Traced B>
  requires(!detail::Traced<A>)
auto pow(const A& a, const detail::Operators<B>& b, detail::Here here = detail::Here::current()) {
  return detail::apply<"pow", detail::Op::Pow>({"pow", here}, a, static_cast<const B&>(b));
}

template <detail::Traced X>
auto isnan(const detail::Operators<X>& x, detail::Here here = detail::Here::current()) {
  const detail::Leaf<detail::form_of<X>> once{static_cast<const X&>(x).record({"isnan", here})};
  return detail::apply<"isnan", detail::Op::Ne>({"isnan", here}, once, once);
}

namespace detail {

/// `x` brought into [low, high]; `high` if the two are crossed, and NaN if any of the three is.
/// It is found through its argument, since a program may have a kernel of this name.
template <Traced X, Operand Low, Operand High>
auto clamp(const Operators<X>& x, const Low& low, const High& high, Here here = Here::current()) {
  const Site site{"clamp", here};
  return apply<"clamp", Op::Min>(
             site,
             apply<"clamp", Op::Max>(site, static_cast<const X&>(x), low).with_tie(Tie::First),
             high)
      .with_tie(Tie::First);
}

}  // namespace detail
}  // namespace pto
