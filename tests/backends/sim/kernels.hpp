// Kernels that several of the simulator's tests use. None has a grid, so one core runs them.
#pragma once

#include <pto/sim.hpp>

#include "tests/support/test.hpp"

namespace pto::test {

inline constexpr Dim<"K"> K;

inline void add_in_steps(In<FP32, N, 64> a, In<FP32, N, 64> b, Out<FP32, N, 64> out) {
  for (const Index i : range(0, size(N), 64))
    store(exp(load<64, 64>(a, {i, 0})) + load<64, 64>(b, {i, 0}), {i, 0}, out);
}

template <int Side>
void product_in_steps(In<FP32, Side, K> a, In<FP32, K, Side> b, Out<FP32, Side, Side> c) {
  Tile<Side, Side, FP32> acc = zeros<Side, Side, FP32>();
  for (const Index k : range(0, size(K), 64))
    acc = matmul_acc(acc, load<Side, 64>(a, {0, k}), load<64, Side>(b, {k, 0}));
  store(acc, {0, 0}, c);
}

/// relu(x * x) * x: from the cube to the vector unit and back.
inline void mixed_products(In<FP32, 32, 32> in, Out<FP32, 32, 32> out) {
  const auto x = load<32, 32>(in, {0, 0});
  store(matmul(relu(matmul(x, x)), x), {0, 0}, out);
}

/// Of a2a3, as its machine file has them.
inline constexpr double kTransferStartup = 45;
inline constexpr double kDdrBytesPerSecond = 1323 * 0x1p30;

/// The cycles from the start of the cores.
inline double working_cycles(const sim::Profile& profile) {
  return profile.cycles - profile.launch_cycles;
}

}  // namespace pto::test
