// What the library's kernels share in checking and reshaping their arguments.
#pragma once

#include <string>
#include <string_view>

#include <pto/core/error.hpp>
#include <pto/host/tensor.hpp>

namespace pto::detail {

[[noreturn]] inline void refuse(std::string_view function, const Queue& queue,
                                const std::string& what) {
  throw Error{"pto: " + std::string{function} + ": " + what + " (" + queue.where.file_name() + ":" +
              std::to_string(queue.where.line()) + ")"};
}

inline void require_shape(std::string_view function, const Queue& queue, std::string_view argument,
                          const Dimensions& given, const Dimensions& wanted) {
  if (given != wanted)
    refuse(function, queue,
           std::string{argument} + " must have the shape " + to_string(wanted) + ", not " +
               to_string(given));
}

/// The same elements with axes of size 1 in front, up to `rank`.
template <class T>
TensorView<T> with_rank(const TensorView<T>& view, int rank) {
  Layout layout = layout_of(view);
  layout.shape = layout.strides = {};
  for (int axis = view.rank() - rank; axis < view.rank(); ++axis) {
    layout.shape.push_back(axis < 0 ? 1 : view.shape()[axis]);
    layout.strides.push_back(axis < 0 ? 0 : view.strides()[axis]);
  }
  return TensorView<T>{layout};
}

/// Whether one stride steps through all the axes before the last.
template <class T>
bool is_matrix(const TensorView<T>& view) {
  for (int axis = 0; axis + 2 < view.rank(); ++axis)
    if (view.strides()[axis] != view.strides()[axis + 1] * view.shape()[axis + 1]) return false;
  return true;
}

/// The rows of a view for which `is_matrix` holds.
template <class T>
TensorView<T> as_matrix(const TensorView<T>& view) {
  Layout layout = layout_of(with_rank(view, 2));
  for (int axis = 0; axis + 2 < view.rank(); ++axis) layout.shape[0] *= view.shape()[axis];
  return TensorView<T>{layout};
}

}  // namespace pto::detail
