#pragma once

#include <algorithm>
#include <array>

#include <pto/host/layout.hpp>

namespace pto::detail {

/// Views of one shape, with as few axes as show all their elements in the same order.
template <std::size_t N>
std::array<Layout, N> merged_axes(const std::array<Layout, N>& views) {
  std::array<Layout, N> merged = views;
  for (Layout& view : merged) view.shape = view.strides = {1};
  for (std::size_t axis = 0; axis < views[0].shape.size(); ++axis) {
    const std::int64_t extent = views[0].shape[axis];
    if (extent == 1) continue;
    bool continues = true;
    for (std::size_t k = 0; k < N; ++k)
      continues &= merged[k].strides.back() == views[k].strides[axis] * extent;
    const bool is_new = !continues && merged[0].shape.back() != 1;
    for (std::size_t k = 0; k < N; ++k) {
      if (is_new) merged[k].shape.push_back(1);
      if (is_new) merged[k].strides.push_back(0);
      const std::size_t last = merged[k].shape.size() - 1;
      merged[k].shape[last] *= extent;
      merged[k].strides[last] = views[k].strides[axis];
    }
  }
  return merged;
}

inline bool is_dense(const Layout& layout) {
  const Layout merged = merged_axes(std::array{layout})[0];
  return merged.shape.size() == 1 && merged.strides[0] == 1;
}

}  // namespace pto::detail
