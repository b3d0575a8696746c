// Forward kernels of common layers, each written the obvious way. `ad::vjp` gives their backward
// kernels.
#pragma once

#include <numbers>

#include "examples/losses/losses.hpp"

namespace layers {

using namespace pto;
using losses::load_row;
using losses::N;
using losses::V;

using Row = losses::Row<FP32>;

inline constexpr double kEpsilon = 1e-5;

inline Tile<1, 1, FP32> row_mean(const Row& x) { return row_sum(x) / cast<FP32>(size(V)); }

inline Row normalised(const Row& x) { return row_expand_mul(x, rsqrt(row_mean(x * x) + kEpsilon)); }

template <class T>
Row load_vector(const In<T, V>& vector) {
  return cast<FP32>(load<1, V>(vector, {0}));
}

template <class T>
void rms_norm(In<T, N, V> in, In<T, V> weight, Out<T, N, V> out) {
  for (Index i : grid(size(N)))
    store(cast<T>(normalised(load_row(in, i)) * load_vector(weight)), {i, 0}, out);
}

template <class T>
void layer_norm(In<T, N, V> in, In<T, V> weight, In<T, V> bias, Out<T, N, V> out) {
  for (Index i : grid(size(N))) {
    const Row x = load_row(in, i);
    const Row centred = row_expand_sub(x, row_mean(x));
    store(cast<T>(normalised(centred) * load_vector(weight) + load_vector(bias)), {i, 0}, out);
  }
}

template <class T>
void softmax(In<T, N, V> in, Out<T, N, V> out) {
  for (Index i : grid(size(N))) {
    const Row x = load_row(in, i);
    const Row e = row_expand_expdif(x, row_max(x));
    store(cast<T>(row_expand_div(e, row_sum(e))), {i, 0}, out);
  }
}

template <class T>
void log_softmax(In<T, N, V> in, Out<T, N, V> out) {
  for (Index i : grid(size(N))) store(cast<T>(losses::log_softmax(load_row(in, i))), {i, 0}, out);
}

template <class T>
void swiglu(In<T, N, V> gate, In<T, N, V> up, Out<T, N, V> out) {
  for (Index i : grid(size(N))) {
    const Row x = load_row(gate, i);
    store(cast<T>(x * sigmoid(x) * load_row(up, i)), {i, 0}, out);
  }
}

template <class T>
void geglu(In<T, N, V> gate, In<T, N, V> up, Out<T, N, V> out) {
  for (Index i : grid(size(N))) {
    const Row x = load_row(gate, i);
    store(cast<T>(0.5 * x * (1 + erf(x / std::numbers::sqrt2)) * load_row(up, i)), {i, 0}, out);
  }
}

}  // namespace layers
