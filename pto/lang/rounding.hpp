// Rounding in a chosen direction.
#pragma once

#include <pto/lang/composites.hpp>
#include <pto/lang/elementwise.hpp>

namespace pto {

#define PTO_ROUNDING(name)                                                        \
  template <detail::Traced X>                                                     \
  detail::Like<X> name(const X& x, detail::Here here = detail::Here::current()) { \
    const detail::Site site{#name, here};                                         \
    detail::require_accepted<#name, detail::Op::Floor, X::form.dtype>();          \
    return {detail::compose::round(x.record(site), RoundMode::name, site), site}; \
  }
PTO_ROUNDING(ceil)
PTO_ROUNDING(trunc)
PTO_ROUNDING(round)
#undef PTO_ROUNDING

/// Like `cast`, but a value between two of the new type's goes where `mode` says.
template <Element T, detail::Traced X>
detail::Like<X, T> cast(const X& x, RoundMode mode, detail::Here here = detail::Here::current()) {
  const detail::Site site{"cast", here};
  return {detail::compose::cast(x.record(site), T::dtype, mode, site), site};
}

/// The remainder with the divisor's sign. `%` and `fmod` give the dividend's.
template <class A, class B>
  requires detail::TracedPair<A, B>
auto rem(const A& a, const B& b, detail::Here here = detail::Here::current()) {
  const detail::Site site{"rem", here};
  const auto truncated = detail::apply<"rem", detail::Op::Rem>(site, a, b);
  using Result = detail::Like<decltype(truncated)>;
  const detail::ValueId remainder = truncated.record(site);
  return Result{detail::compose::floor_remainder(
                    remainder, detail::value_of(b, Result::form.dtype, site), site),
                site};
}

}  // namespace pto
