// Launching a kernel from the addresses of its own arguments, as `Bridge.bind_kernel` gives them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "bench/bridge.hpp"

namespace bench {

using Addresses = const void* const*;

/// Every kernel's first argument is a tensor, which names the device.
inline const Array& first_tensor(Addresses arguments) {
  return *static_cast<const Array*>(arguments[0]);
}

template <class Parameter>
auto argument_for(const void* address) {
  if constexpr (std::is_same_v<Parameter, pto::Index>)
    return *static_cast<const std::int64_t*>(address);
  else if constexpr (std::is_same_v<Parameter, pto::Scalar<pto::FP32>>)
    return *static_cast<const double*>(address);
  else
    return static_cast<const Array*>(address)->as<pto::element_t<Parameter>>();
}

template <class... Parameters>
void launch(const pto::Kernel<Parameters...>& kernel, Addresses arguments) {
  [&]<std::size_t... K>(std::index_sequence<K...>) {
    kernel(first_tensor(arguments).device(), argument_for<Parameters>(arguments[K])...);
  }(std::index_sequence_for<Parameters...>{});
}

}  // namespace bench
