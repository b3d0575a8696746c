// Matrix products. A product has the left operand's valid rows and the right one's valid columns,
// and sums over the smaller of their valid inner extents.
#pragma once

#include <pto/lang/make.hpp>
#include <pto/lang/reduce.hpp>

namespace pto {
namespace detail {

template <class A, class B>
using Product = Tile<A::rows, B::cols, accum_t<element_t<A>>>;

template <Name Operation, Form Left, Form Right>
constexpr void require_factors() {
  if constexpr (Left.cols != Right.rows) {
    [[maybe_unused]] ShapeError<Message{} + Operation.view() + ": the inner extents of " + Left +
                                " and " + Right + " differ; [M, K] multiplies [K, N]"> error;
  } else if constexpr (Left.rows.is_dim() && Right.cols.is_dim()) {
    [[maybe_unused]] ShapeError<Message{} + Operation.view() +
                                " needs fixed rows or fixed columns for its result, not " + Left +
                                " and " + Right + "; take tiles of one of them in a grid"> error;
  }
  if constexpr (!is_fp8(Left.dtype) || !is_fp8(Right.dtype))
    require_element<Operation, Left.dtype, Right>();
  if constexpr (!is_fp8(Left.dtype)) require_accepted<Operation, Op::Mul, Left.dtype>();
}

template <Name Operation, class A, class B, class Start>
Product<A, B> multiply(const A& a, const B& b, const Start& start, const Site& site) {
  constexpr Form product = Product<A, B>::form;
  require_factors<Operation, A::form, B::form>();
  require_same_shape<Operation, product, Start::form>();
  require_element<Operation, product.dtype, Start::form>();
  const ValueId left = a.record(site);
  const ValueId right = b.record(site);
  return {record::matmul(left, right, start.record(site), site), site};
}

}  // namespace detail

/// [M, K] times [K, N], accumulated in `accum_t`. K may be a `Dim`, and so may M or N; the
/// compiler then writes the loop over it. The two FP8 types may be mixed.
template <TileLike A, TileLike B>
detail::Product<A, B> matmul(const A& a, const B& b, detail::Here here = detail::Here::current()) {
  return detail::multiply<"matmul">(a, b, zeros<A::rows, B::cols, accum_t<element_t<A>>>(here),
                                    {"matmul", here});
}

/// `acc` plus the product. Their valid regions must agree.
template <TileLike Acc, TileLike A, TileLike B>
detail::Product<A, B> matmul_acc(const Acc& acc, const A& a, const B& b,
                                 detail::Here here = detail::Here::current()) {
  return detail::multiply<"matmul_acc">(a, b, acc, {"matmul_acc", here});
}

/// The product, with the [1, N] row `bias` added to each of its rows.
template <TileLike A, TileLike B, TileLike Bias>
detail::Product<A, B> matmul_bias(const A& a, const B& b, const Bias& bias,
                                  detail::Here here = detail::Here::current()) {
  const detail::Site site{"matmul_bias", here};
  return detail::multiply<"matmul_bias">(
      a, b,
      detail::expand<"matmul_bias", detail::Axis::Rows, detail::Product<A, B>::form>(bias, site),
      site);
}

}  // namespace pto
