// What the library's matrix kernels share on the host.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>

#include <pto/kernels/arguments.hpp>

namespace pto::detail {

/// What multiplies a device's matrices, which decides the size of their tiles.
enum class Multiplier : std::uint8_t { Vectors, Gpu, Cube };

inline Multiplier multiplier_of(const Device& device) {
  if (!device.uses_host_memory()) return Multiplier::Gpu;
  return device.name().starts_with("sim") ? Multiplier::Cube : Multiplier::Vectors;
}

/// The kernel that `make` gives for a choice of features, made once.
template <class Features, class Make>
const auto& kernel_with(const Features& features, const Make& make) {
  static std::mutex mutex;
  static std::map<Features, decltype(make(features))> kernels;
  const std::scoped_lock lock{mutex};
  const auto found = kernels.find(features);
  return (found != kernels.end() ? found : kernels.emplace(features, make(features)).first)->second;
}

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

/// Stands in for an argument that the kernel has been traced not to touch.
template <class T>
TensorView<T> unused(const Queue& queue, const Dimensions& shape) {
  Layout layout{queue.device, T::dtype, nullptr, shape, {}};
  while (layout.strides.size() < shape.size()) layout.strides.push_back(0);
  return TensorView<T>{layout};
}

/// A launch refuses every other overlap with an output, but takes this one as working in place.
template <class A, class B>
bool starts_together(const TensorView<A>& a, const TensorView<B>& b) {
  return layout_of(a).data == layout_of(b).data && a.size() > 0 && b.size() > 0;
}

}  // namespace pto::detail
