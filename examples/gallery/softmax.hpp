// Softmax of a tile's rows, for the kernels that begin with one.
#pragma once

#include "examples/gallery/dimensions.hpp"

namespace gallery {

template <Extent R, Extent C>
Tile<R, C, FP32> softmax(const Tile<R, C, FP32>& x) {
  const auto e = exp(row_expand_sub(x, row_max(x)));
  return row_expand_div(e, row_sum(e));
}

template <Extent R, Extent C>
Tile<R, C, FP32> log_softmax(const Tile<R, C, FP32>& x) {
  const auto shifted = row_expand_sub(x, row_max(x));
  return row_expand_sub(shifted, log(row_sum(exp(shifted))));
}

}  // namespace gallery
