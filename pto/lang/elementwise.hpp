// Element-wise functions of tiles and scalars. Shapes are equal, or one side is a scalar.
#pragma once

#include <pto/lang/tile.hpp>

namespace pto {
namespace detail {

template <class A, class B>
concept TracedPair = Operand<A> && Operand<B> && (Traced<A> || Traced<B>);

#define PTO_OPERATOR_AFTER_LITERAL(symbol, name, code)               \
  template <Arithmetic A, Traced B>                                  \
  auto operator symbol(A a, B&& b) {                                 \
    return apply<name, Op::code>(Site{name}, a, std::forward<B>(b)); \
  }
PTO_OPERATOR_AFTER_LITERAL(+, "add", Add)
PTO_OPERATOR_AFTER_LITERAL(-, "sub", Sub)
PTO_OPERATOR_AFTER_LITERAL(*, "mul", Mul)
PTO_OPERATOR_AFTER_LITERAL(/, "div", Div)
PTO_OPERATOR_AFTER_LITERAL(%, "rem", Rem)
PTO_OPERATOR_AFTER_LITERAL(&, "and", And)
PTO_OPERATOR_AFTER_LITERAL(|, "or", Or)
PTO_OPERATOR_AFTER_LITERAL(<, "lt", Lt)
PTO_OPERATOR_AFTER_LITERAL(<=, "le", Le)
PTO_OPERATOR_AFTER_LITERAL(>, "gt", Gt)
PTO_OPERATOR_AFTER_LITERAL(>=, "ge", Ge)
#undef PTO_OPERATOR_AFTER_LITERAL

template <class A, class B>
  requires TracedPair<A, B>
auto operator==(A&& a, B&& b) {
  return apply<"eq", Op::Eq>(Site{"eq"}, std::forward<A>(a), std::forward<B>(b));
}

template <class A, class B>
  requires TracedPair<A, B>
auto operator!=(A&& a, B&& b) {
  return apply<"ne", Op::Ne>(Site{"ne"}, std::forward<A>(a), std::forward<B>(b));
}

template <Traced X>
auto operator-(X&& x) {
  return apply<"neg", Op::Neg>(Site{"neg"}, std::forward<X>(x));
}

template <Traced X>
auto operator!(X&& x) {
  return apply<"not", Op::Not>(Site{"not"}, std::forward<X>(x));
}

}  // namespace detail

#define PTO_UNARY_FUNCTION(name, code)                                                \
  template <detail::Traced X>                                                         \
  auto name(X&& x, detail::Here here = detail::Here::current()) {                     \
    return detail::apply<#name, detail::Op::code>({#name, here}, std::forward<X>(x)); \
  }
PTO_UNARY_FUNCTION(neg, Neg)
PTO_UNARY_FUNCTION(abs, Abs)
PTO_UNARY_FUNCTION(exp, Exp)
PTO_UNARY_FUNCTION(exp2, Exp2)
PTO_UNARY_FUNCTION(log, Log)
PTO_UNARY_FUNCTION(sqrt, Sqrt)
PTO_UNARY_FUNCTION(rsqrt, Rsqrt)
PTO_UNARY_FUNCTION(tanh, Tanh)
PTO_UNARY_FUNCTION(sin, Sin)
PTO_UNARY_FUNCTION(cos, Cos)
#undef PTO_UNARY_FUNCTION

#define PTO_BINARY_FUNCTION(name, code)                                              \
  template <class A, class B>                                                        \
    requires detail::TracedPair<A, B>                                                \
  auto name(A&& a, B&& b, detail::Here here = detail::Here::current()) {             \
    return detail::apply<#name, detail::Op::code>({#name, here}, std::forward<A>(a), \
                                                  std::forward<B>(b));               \
  }
PTO_BINARY_FUNCTION(add, Add)
PTO_BINARY_FUNCTION(sub, Sub)
PTO_BINARY_FUNCTION(mul, Mul)
PTO_BINARY_FUNCTION(div, Div)
PTO_BINARY_FUNCTION(maximum, Max)
PTO_BINARY_FUNCTION(minimum, Min)
#undef PTO_BINARY_FUNCTION

template <detail::Traced X>
auto recip(X&& x, detail::Here here = detail::Here::current()) {
  detail::require_accepted<"recip", detail::Op::Rsqrt, detail::form_of<X>.dtype>();
  return div(1, std::forward<X>(x), here);
}

template <detail::Traced X>
auto relu(X&& x, detail::Here here = detail::Here::current()) {
  return maximum(std::forward<X>(x), 0, here);
}

/// Floats round to nearest even. A float becomes an integer by truncation, saturating, with NaN as
/// zero. Integers wrap. Anything but zero is a true Bool.
template <Element T, detail::Traced X>
auto cast(X&& x, detail::Here here = detail::Here::current()) {
  return detail::make_expression<detail::Op::Cast, detail::form_of<X>.with(T::dtype), T::dtype>(
      {"cast", here}, std::forward<X>(x));
}

/// `a` where `mask` holds and `b` elsewhere. Both are evaluated.
template <detail::Traced M, detail::Operand A, detail::Operand B>
auto where(M&& mask, A&& a, B&& b, detail::Here here = detail::Here::current()) {
  using detail::form_of;
  constexpr detail::Form arms = detail::common_form<A, B>;
  constexpr detail::Form result = (arms.is_tile() ? arms : form_of<M>).with(arms.dtype);
  detail::require_element<"the mask of where", DType::Bool, form_of<M>>();
  detail::require_same_shape<"where", result, form_of<M>>();
  detail::require_same_shape<"where", result, form_of<B>>();
  detail::require_element<"where", arms.dtype, form_of<A>>();
  detail::require_element<"where", arms.dtype, form_of<B>>();
  return detail::make_expression<detail::Op::Select, result, arms.dtype>(
      {"where", here}, std::forward<M>(mask), std::forward<A>(a), std::forward<B>(b));
}

}  // namespace pto
