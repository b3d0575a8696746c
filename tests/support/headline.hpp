// The cross-entropy Hessian-vector product as a user would first write it.
#pragma once

#include "tests/support/test.hpp"

namespace pto::test {

inline void headline_ce_hvp(In<FP32, N, V> logits, In<FP32, N, V> tangent, Scalar<FP32> scale,
                            Out<FP32, N, V> out) {
  for (const Index i : grid(size(N))) {
    const Tile<1, V, FP32> x = load<1, V>(logits, {i, 0});
    const Tile<1, V, FP32> u = load<1, V>(tangent, {i, 0});
    auto e = row_expand_expdif(x, row_max(x));
    auto p = row_expand_div(e, row_sum(e));
    store(p * row_expand_sub(u, row_sum(p * u)) * scale, {i, 0}, out);
  }
}

}  // namespace pto::test
