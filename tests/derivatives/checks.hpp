// Judging derivatives with no hand-written answers: against differences of the function itself.
#pragma once

#include <pto/ad.hpp>

#include "tests/support/test.hpp"

namespace pto::test {

inline constexpr int kRows = 4;
inline constexpr int kCols = 8;

template <class T>
using Block = Tile<kRows, kCols, T>;
template <class T>
using BlockFunction = std::function<Block<T>(const Block<T>&)>;

/// The derivative at 0 of `at(step)`, to about 1e-9.
Values differences(const std::function<Values(double step)>& at);
/// `x + step * u`.
Values moved(const Values& x, double step, const Values& u);
double dot(const Values& a, const Values& b);

/// Checks both modes, and all four ways to a second derivative, on a whole tile and on a ragged
/// one. `exact` is `f` in FP64, which `ref` runs.
void check_derivatives(const Device& device, const BlockFunction<FP32>& f,
                       const BlockFunction<FP64>& exact);

template <class F>
void check_derivatives(const Device& device, const char* name, const F& f) {
  INFO(name);
  check_derivatives(device, f, f);
}

}  // namespace pto::test
