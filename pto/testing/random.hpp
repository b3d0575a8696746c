#pragma once

#include <cstdint>
#include <new>
#include <source_location>
#include <span>
#include <vector>

#include <pto/host/tensor.hpp>

namespace pto {
namespace detail {

void fill_normal(std::span<float> values, std::uint64_t seed);
void fill_normal(std::span<double> values, std::uint64_t seed);
std::vector<std::int64_t> uniform_integers(std::int64_t count, std::int64_t low, std::int64_t high,
                                           DType dtype, std::uint64_t seed, const Site& site);

}  // namespace detail

namespace testing {

/// Standard normal values. A seed gives the same ones on every device.
template <Element T>
  requires(detail::is_float(T::dtype))
Tensor<T> randn(const Device& device, const Dimensions& shape, std::uint64_t seed = 0,
                std::source_location here = std::source_location::current()) {
  Tensor<T> tensor{device, shape, here};
  try {
    std::vector<typename T::host> values(static_cast<std::size_t>(tensor.size()));
    detail::fill_normal(values, seed);
    tensor.assign(values, here);
  } catch (const std::bad_alloc&) {
    detail::no_room_on_host(layout_of(tensor), {"randn", here});
  }
  return tensor;
}

/// Integers drawn evenly from `low` to `high - 1`.
template <Element T>
  requires(!detail::is_float(T::dtype))
Tensor<T> randint(const Device& device, const Dimensions& shape, std::int64_t low,
                  std::int64_t high, std::uint64_t seed = 0,
                  std::source_location here = std::source_location::current()) {
  Tensor<T> tensor{device, shape, here};
  try {
    tensor.assign(
        detail::uniform_integers(tensor.size(), low, high, T::dtype, seed, {"randint", here}),
        here);
  } catch (const std::bad_alloc&) {
    detail::no_room_on_host(layout_of(tensor), {"randint", here});
  }
  return tensor;
}

}  // namespace testing
}  // namespace pto
