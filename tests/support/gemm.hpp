// The plain tiled product, as the manual writes it, and an exact check of it.
#pragma once

#include "tests/support/matrices.hpp"
#include "tests/support/test.hpp"

namespace pto::test {

inline constexpr Dim<"K"> K;

template <class T, int Rows, int Cols, int Depth>
void gemm(In<T, M, K> a, In<T, K, N> b, Out<accum_t<T>, M, N> c) {
  for (const auto [i, j] : grid(range(0, size(M), Rows), range(0, size(N), Cols))) {
    Tile<Rows, Cols, accum_t<T>> acc = zeros<Rows, Cols, accum_t<T>>();
    for (const Index k : range(0, size(K), Depth))
      acc = matmul_acc(acc, load<Rows, Depth>(a, {i, k}), load<Depth, Cols>(b, {k, j}));
    store(acc, {i, j}, c);
  }
}

template <class T>
using Gemm = Kernel<In<T, M, K>, In<T, K, N>, Out<accum_t<T>, M, N>>;

/// One kernel for each type and tile, which tests share so that it is compiled once.
template <class T, int Rows, int Cols, int Depth>
const Gemm<T>& tiled() {
  static const Gemm<T> shared{
      "gemm_" + std::to_string(Rows) + "x" + std::to_string(Cols) + "x" + std::to_string(Depth),
      gemm<T, Rows, Cols, Depth>};
  return shared;
}

struct Problem {
  Int rows = 0;
  Int cols = 0;
  Int depth = 0;
  Storage a = {};
  Storage b = {};
  Storage c = {};
};

/// The factors repeat with prime periods, so the host has little to multiply however large they
/// are, while a tile in the wrong place still shows.
template <class T>
Verdict multiplies(const Device& device, const Gemm<T>& multiply, const Problem& problem) {
  const auto& [rows, cols, depth, a_storage, b_storage, c_storage] = problem;
  const Matrix left = exact_matrix(67, depth, 1, T::dtype);
  const Matrix right = exact_matrix(depth, 71, 2, T::dtype);
  const Stored<T> a{device, left.repeated(rows, depth), a_storage};
  const Stored<T> b{device, right.repeated(depth, cols), b_storage};
  const Stored<accum_t<T>> c{device, Matrix{rows, cols, Values(rows * cols, 7)}, c_storage};
  multiply(device, a.view(), b.view(), c.view());
  return c.holds((left * right).repeated(rows, cols));
}

}  // namespace pto::test
