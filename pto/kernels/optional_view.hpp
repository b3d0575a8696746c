#pragma once

#include <concepts>
#include <optional>
#include <type_traits>

#include <pto/host/tensor.hpp>

namespace pto::detail {

/// A weight or a tangent may be FP32 beside a tensor of 16 bits.
template <class Other, class T>
concept SameOrWide = std::same_as<Other, T> || std::same_as<Other, accum_t<T>>;

}  // namespace pto::detail

namespace pto::kernels {

/// A tensor, a view or `std::nullopt`. The other arguments of a call decide `T`.
template <class T>
using OptionalView = std::type_identity_t<std::optional<TensorView<T>>>;

}  // namespace pto::kernels
