// One source, traced once for each choice of features that a program uses.
#pragma once

#include <map>
#include <mutex>

#include <pto/host/tensor.hpp>

namespace pto::detail {

/// The kernel that `make` gives for a choice of features, made once.
template <class Features, class Make>
const auto& kernel_with(const Features& features, const Make& make) {
  static std::mutex mutex;
  static std::map<Features, decltype(make(features))> kernels;
  const std::scoped_lock lock{mutex};
  const auto found = kernels.find(features);
  return (found != kernels.end() ? found : kernels.emplace(features, make(features)).first)->second;
}

/// Stands in for an argument that the kernel has been traced not to touch.
template <class T>
TensorView<T> unused(const Queue& queue, const Dimensions& shape) {
  Layout layout{queue.device, T::dtype, nullptr, shape, {}};
  while (layout.strides.size() < shape.size()) layout.strides.push_back(0);
  return TensorView<T>{layout};
}

}  // namespace pto::detail
