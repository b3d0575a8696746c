#pragma once

#include <optional>
#include <type_traits>

#include <pto/host/tensor.hpp>

namespace pto::kernels {

/// A tensor, a view or `std::nullopt`. The other arguments of a call decide `T`.
template <class T>
using OptionalView = std::type_identity_t<std::optional<TensorView<T>>>;

}  // namespace pto::kernels
