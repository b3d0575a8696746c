// Derivatives of whole kernels. Each is an ordinary kernel, with more parameters.
#pragma once

#include <tuple>

#include <pto/lang/kernel.hpp>

namespace pto::detail {

template <class P>
concept FloatTensor = TensorOperand<P> && is_float(P::type.dtype);

template <Role Wanted, Role R, class T, Extent... Extents>
TensorParameter<Wanted, T, Extents...> with_role(const TensorParameter<R, T, Extents...>&);

/// A tensor like `P` in another role, and not optional.
template <Role Wanted, class P>
using WithRole = decltype(with_role<Wanted>(std::declval<P>()));

/// What a parameter becomes in each derived kernel, and what is appended for it.
template <class P>
struct Derived {
  using Tangents = std::tuple<>;
  using InReverse = P;
  using Gradients = std::tuple<>;
};

template <FloatTensor P>
struct Derived<P> {
  static constexpr bool kIsInput = P::type.role == Role::In;
  using Input = WithRole<Role::In, P>;

  using Tangents = std::tuple<std::conditional_t<kIsInput, Optional<Input>, P>>;
  using InReverse = std::conditional_t<P::type.is_optional, Optional<Input>, Input>;
  using Gradients =
      std::conditional_t<kIsInput, std::tuple<Optional<WithRole<Role::Out, P>>>, std::tuple<>>;
};

template <class... Tuples>
using Concatenated = decltype(std::tuple_cat(std::declval<Tuples>()...));

struct KernelDeriver {
  template <class... Parameters>
  static Kernel<Parameters...> derive(const jit::KernelState& kernel, Op mode,
                                      std::type_identity<std::tuple<Parameters...>> /*parameters*/,
                                      const Site& site) {
    return Kernel<Parameters...>{
        derive_kernel(kernel, mode, Kernel<Parameters...>::kParameters, site)};
  }
};

}  // namespace pto::detail

namespace pto::ad {

/// Takes the parameters of `kernel`, then a tangent for each of its float tensors. It writes the
/// results and their tangents. The tangent of an input may be absent, which means zero.
template <class... Ps>
auto jvp(const Kernel<Ps...>& kernel, detail::Here here = detail::Here::current()) {
  using Parameters =
      detail::Concatenated<std::tuple<Ps...>, typename detail::Derived<Ps>::Tangents...>;
  return detail::KernelDeriver::derive(state_of(kernel), detail::Op::Jvp,
                                       std::type_identity<Parameters>{}, {"ad::jvp", here});
}

/// Takes the parameters of `kernel`, with a cotangent in place of each float output, then an
/// optional gradient for each float input. It overwrites the gradients whole.
template <class... Ps>
auto vjp(const Kernel<Ps...>& kernel, detail::Here here = detail::Here::current()) {
  using Parameters = detail::Concatenated<std::tuple<typename detail::Derived<Ps>::InReverse...>,
                                          typename detail::Derived<Ps>::Gradients...>;
  return detail::KernelDeriver::derive(state_of(kernel), detail::Op::Vjp,
                                       std::type_identity<Parameters>{}, {"ad::vjp", here});
}

}  // namespace pto::ad
