// The tensor parameters of a kernel.
#pragma once

#include <array>

#include <pto/core/parameter.hpp>
#include <pto/lang/tile.hpp>

namespace pto {
namespace detail {

template <Role R, class T, Extent... Extents>
class TensorParameter {
  static_assert(Element<T>, "pto: a tensor parameter starts with its element type, such as FP32");
  static_assert(sizeof...(Extents) >= 1 && sizeof...(Extents) <= kMaxRank,
                "pto: a tensor parameter has one to five extents");
  static_assert(((is_valid(Extents) && !Extents.is_fixed_dim()) && ...),
                "pto: extents are numbers from 1, or Dims");

 public:
  using element = T;
  static constexpr ParameterType type = {R, T::dtype, sizeof...(Extents), {Extents...}};

  explicit TensorParameter(const TensorId& tensor) : id(tensor) {}

  // Constant, because rebinding a parameter in C++ would not follow a traced loop or branch.
  const TensorId id;
};

template <class P>
class OptionalParameter : public P {
  static_assert(std::same_as<decltype(P::type), const ParameterType>,
                "pto: only an In, Out or InOut tensor can be Optional");

 public:
  static constexpr bool is_optional = true;
  static constexpr ParameterType type = {P::type.role, P::type.dtype, P::type.rank, P::type.extents,
                                         true};

  using P::P;
};

template <class X>
concept TensorOperand = std::same_as<decltype(X::type), const ParameterType>;

template <int... Order>
constexpr bool is_permutation() {
  unsigned seen = 0;
  for (const int axis : {Order...}) seen |= axis >= 0 && axis < kMaxRank ? 1U << axis : ~0U;
  return seen == (1U << sizeof...(Order)) - 1;
}

}  // namespace detail

/// A tensor that the kernel reads.
template <class T, Extent... Extents>
using In = detail::TensorParameter<detail::Role::In, T, Extents...>;

/// A tensor that the kernel writes. Elements it does not write keep their values.
template <class T, Extent... Extents>
using Out = detail::TensorParameter<detail::Role::Out, T, Extents...>;

/// A tensor that the kernel reads and writes.
template <class T, Extent... Extents>
using InOut = detail::TensorParameter<detail::Role::InOut, T, Extents...>;

/// A tensor that a launch may leave out, by passing `std::nullopt`. Touching it then fails.
template <class P>
using Optional = detail::OptionalParameter<P>;

/// Whether this launch has the tensor. Each answer is compiled apart, so `when` on it is free.
template <detail::TensorOperand P>
Scalar<Bool> present(const P& tensor, detail::Here here = detail::Here::current()) {
  const detail::Site site{"present", here};
  return {detail::record::present(tensor.id, site), site};
}

/// A free view whose axis k is axis `Order[k]` of `tensor`.
template <int... Order, detail::TensorOperand P>
auto permute(const P& tensor) {
  static_assert(sizeof...(Order) == P::type.rank && detail::is_permutation<Order...>(),
                "pto: permute needs each axis of the tensor exactly once");
  detail::TensorId view = tensor.id;
  view.axes = {tensor.id.axes[Order]...};
  return detail::TensorParameter<P::type.role, typename P::element, P::type.extents[Order]...>{
      view};
}

}  // namespace pto
