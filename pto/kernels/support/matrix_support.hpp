// What the library's matrix kernels share on the host.
#pragma once

#include <cstdint>

#include <pto/kernels/support/arguments.hpp>
#include <pto/kernels/support/variants.hpp>

namespace pto::detail {

/// `view` with its axes of size 1, and new ones in front, repeated to `shape`.
template <class T>
TensorView<T> repeated_to(std::string_view function, const Queue& queue, std::string_view argument,
                          const TensorView<T>& view, const Dimensions& shape) {
  Layout layout = layout_of(with_rank(view, static_cast<int>(shape.size())));
  bool fits = view.shape().size() <= shape.size();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (layout.shape[axis] == shape[axis]) continue;
    fits &= layout.shape[axis] == 1;
    layout.strides[axis] = 0;
  }
  if (!fits)
    refuse(function, queue,
           std::string{argument} + " has the shape " + to_string(view.shape()) +
               ", which does not broadcast to " + to_string(shape));
  layout.shape = shape;
  return TensorView<T>{layout};
}

/// A launch refuses every other overlap with an output, but takes this one as working in place.
template <class A, class B>
bool starts_together(const TensorView<A>& a, const TensorView<B>& b) {
  return layout_of(a).data == layout_of(b).data && a.size() > 0 && b.size() > 0;
}

}  // namespace pto::detail
