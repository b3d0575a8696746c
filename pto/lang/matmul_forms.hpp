// PyPTO's other forms of the matrix product.
#pragma once

#include <array>

#include <pto/lang/control.hpp>
#include <pto/lang/matmul.hpp>

namespace pto {
namespace detail {

/// `product(k)` for each k of a batch, in which every operand has one tile or one for each k.
template <std::size_t... Sizes, class Multiply>
auto for_batch(const Multiply& product) {
  constexpr std::size_t size = [] {
    std::size_t largest = 0;
    for (const std::size_t count : {Sizes...}) largest = count > largest ? count : largest;
    return largest;
  }();
  static_assert(((Sizes == size || Sizes == 1) && ...),
                "pto: the operands of a batched product have one tile, or equally many");
  return [&]<std::size_t... K>(std::index_sequence<K...>) {
    return std::array<decltype(product(0)), size>{product(K)...};
  }(std::make_index_sequence<size>{});
}

template <Name Operation, class A>
constexpr void require_row() {
  require_shapes<A::rows == 1, Operation, "the left operand is one row", A::form>();
}

}  // namespace detail

/// Like `matmul_acc`, but where the scalar `restarts` holds, `acc` is ignored.
template <TileLike Acc, TileLike A, TileLike B, detail::Operand S>
detail::Product<A, B> matmul_acc(const Acc& acc, const A& a, const B& b, const S& restarts,
                                 detail::Here here = detail::Here::current()) {
  detail::Like<Acc> start{acc, here};
  when(restarts, [&] { start = zeros<Acc::rows, Acc::cols, element_t<Acc>>(here); }, here);
  return matmul_acc(start, a, b, here);
}

/// The product of each pair of tiles. An array of one tile serves the whole batch.
template <TileLike A, std::size_t NA, TileLike B, std::size_t NB>
auto batch_matmul(const std::array<A, NA>& a, const std::array<B, NB>& b,
                  detail::Here here = detail::Here::current()) {
  return detail::for_batch<NA, NB>(
      [&](std::size_t k) { return matmul(a[k % NA], b[k % NB], here); });
}

template <TileLike Acc, std::size_t N, TileLike A, std::size_t NA, TileLike B, std::size_t NB>
auto batch_matmul_acc(const std::array<Acc, N>& acc, const std::array<A, NA>& a,
                      const std::array<B, NB>& b, detail::Here here = detail::Here::current()) {
  return detail::for_batch<N, NA, NB>(
      [&](std::size_t k) { return matmul_acc(acc[k % N], a[k % NA], b[k % NB], here); });
}

template <TileLike A, TileLike B>
detail::Product<A, B> gemv(const A& row, const B& b, detail::Here here = detail::Here::current()) {
  detail::require_row<"gemv", A>();
  return matmul(row, b, here);
}

template <TileLike Acc, TileLike A, TileLike B>
detail::Product<A, B> gemv_acc(const Acc& acc, const A& row, const B& b,
                               detail::Here here = detail::Here::current()) {
  detail::require_row<"gemv_acc", A>();
  return matmul_acc(acc, row, b, here);
}

template <TileLike A, TileLike B, TileLike Bias>
detail::Product<A, B> gemv_bias(const A& row, const B& b, const Bias& bias,
                                detail::Here here = detail::Here::current()) {
  detail::require_row<"gemv_bias", A>();
  return matmul_bias(row, b, bias, here);
}

}  // namespace pto
