// Judging a layer's output and gradients, given only its definition on the host.
#pragma once

#include "tests/support/numbers.hpp"

namespace pto::test {

using Arrays = std::vector<Values>;
using Definition = std::function<Values(const Arrays& inputs)>;

/// Normally distributed multiples of 1/16 within 4, so they and their sums are exact in any float.
Values coarse_normal(Int count, unsigned seed);

/// A result, and the type that it was rounded to.
struct Rounded {
  Values values;
  DType dtype;

  template <Element T>
  Rounded(const TensorView<T>& view) : values(values_of(view)), dtype(T::dtype) {}
};

/// Allows one rounding, the error of FP32 or FP64 arithmetic, and `slack` times the largest value.
Verdict is_rounding_of(const Rounded& got, const Values& want, double slack = 0);

/// Whether `gradient` is that of sum(upstream * definition(inputs)) with respect to input `which`,
/// by central differences in FP64. A long one is sampled evenly, and where it is largest.
Verdict matches_differences(const Values& gradient, const Definition& definition, Arrays inputs,
                            std::size_t which, const Values& upstream);

}  // namespace pto::test
