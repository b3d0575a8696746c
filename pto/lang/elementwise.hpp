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
PTO_OPERATOR_AFTER_LITERAL(^, "xor", Xor)
PTO_OPERATOR_AFTER_LITERAL(<<, "shl", Shl)
PTO_OPERATOR_AFTER_LITERAL(>>, "shr", Shr)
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

template <Traced X>
auto operator~(X&& x) {
  constexpr DType dtype = form_of<X>.dtype;
  constexpr int ones = dtype == DType::Bool ? 1 : (dtype == DType::UINT8 ? 255 : -1);
  return apply<"not", Op::Xor>(Site{"not"}, std::forward<X>(x), ones);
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
PTO_UNARY_FUNCTION(erf, Erf)
PTO_UNARY_FUNCTION(sigmoid, Sigmoid)
PTO_UNARY_FUNCTION(log1p, Log1p)
PTO_UNARY_FUNCTION(floor, Floor)
PTO_UNARY_FUNCTION(rint, Rint)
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
PTO_BINARY_FUNCTION(fmod, Rem)
PTO_BINARY_FUNCTION(and_, And)  // NOLINT(readability-identifier-naming)
PTO_BINARY_FUNCTION(or_, Or)    // NOLINT(readability-identifier-naming)
PTO_BINARY_FUNCTION(xor_, Xor)  // NOLINT(readability-identifier-naming)
PTO_BINARY_FUNCTION(shl, Shl)
PTO_BINARY_FUNCTION(shr, Shr)
#undef PTO_BINARY_FUNCTION

/// `a * b + c`, rounded once on a device that has the instruction. Nothing else is ever fused.
template <detail::Operand A, detail::Operand B, detail::Operand C>
  requires(detail::Traced<A> || detail::Traced<B> || detail::Traced<C>)
auto fma(A&& a, B&& b, C&& c, detail::Here here = detail::Here::current()) {
  return detail::apply<"fma", detail::Op::Fma>({"fma", here}, std::forward<A>(a),
                                               std::forward<B>(b), std::forward<C>(c));
}

template <detail::Traced X>
auto recip(X&& x, detail::Here here = detail::Here::current()) {
  detail::require_accepted<"recip", detail::Op::Rsqrt, detail::form_of<X>.dtype>();
  return div(1, std::forward<X>(x), here);
}

template <detail::Traced X>
auto relu(X&& x, detail::Here here = detail::Here::current()) {
  return maximum(std::forward<X>(x), 0, here).with_tie(detail::Tie::Second);
}

/// Floats round to nearest even. A float becomes an integer by truncation, saturating, with NaN as
/// zero. Integers wrap. Anything but zero is a true Bool.
template <Element T, detail::Traced X>
auto cast(X&& x, detail::Here here = detail::Here::current()) {
  return detail::make_expression<detail::Op::Cast, detail::form_of<X>.with(T::dtype), T::dtype>(
      {"cast", here}, std::forward<X>(x));
}

/// The same bits as another type of the same size. The payload of a NaN may change.
template <Element T, detail::Traced X>
auto bitcast(X&& x, detail::Here here = detail::Here::current()) {
  constexpr DType from = detail::form_of<X>.dtype;
  if constexpr (detail::bytes_of(from) != detail::bytes_of(T::dtype) || from == DType::Bool ||
                T::dtype == DType::Bool) {
    [[maybe_unused]] TypeError<detail::Message{"bitcast needs two number types of one size, not "} +
                               detail::name_of(from) + " and " + detail::name_of(T::dtype) +
                               "; use reinterpret_view or cast"> error;
  }
  return detail::make_expression<detail::Op::Bitcast, detail::form_of<X>.with(T::dtype), T::dtype>(
      {"bitcast", here}, std::forward<X>(x));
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
