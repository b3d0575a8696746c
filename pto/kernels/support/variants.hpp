// One source, traced once for each choice of features that a program uses.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include <pto/lang/kernel.hpp>

namespace pto::detail {

/// The kernel that `Make` gives for a choice of features. It takes no lock, which a fork could
/// leave held; threads that race may each make one, but all of them use the same.
template <auto Make, class Features>
const auto& kernel_with(const Features& features) {
  struct Variant {
    Features features;
    decltype(Make(features)) kernel;
    const Variant* next;
  };
  static std::atomic<const Variant*> newest = nullptr;
  for (const Variant* first = newest;;) {
    for (const Variant* variant = first; variant != nullptr; variant = variant->next)
      if (variant->features == features) return variant->kernel;
    auto made = std::make_unique<Variant>(Variant{features, Make(features), first});
    if (newest.compare_exchange_strong(first, made.get())) return made.release()->kernel;
  }
}

template <auto Body>
auto make_plain_kernel(std::string_view name) {
  return kernel(name, Body);
}

/// The one kernel of a body that has no features. `name` must outlive it.
template <auto Body>
const auto& kernel_of(std::string_view name) {
  return kernel_with<make_plain_kernel<Body>>(name);
}

/// `kernel`, whose errors now call its first parameters what the library's function does.
template <class Kernel>
Kernel named(const Kernel& kernel, const std::vector<std::string_view>& parameters) {
  name_parameters(state_of(kernel), parameters);
  return kernel;
}

inline bool is_gpu(const Device& device) {
  return device.traits().kind == Device::Traits::Kind::gpu;
}

/// Stands in for an argument that the kernel has been traced not to touch.
template <class T>
TensorView<T> unused(const Queue& queue, const Dimensions& shape) {
  Layout layout{queue.device, T::dtype, nullptr, shape, {}};
  while (layout.strides.size() < shape.size()) layout.strides.push_back(0);
  return TensorView<T>{layout};
}

}  // namespace pto::detail
