// Exchanging tensors with other libraries by DLPack, without copies.
#pragma once

#include <memory>
#include <optional>
#include <source_location>

#include <dlpack/dlpack.h>

#include <pto/host/tensor.hpp>

namespace pto {
namespace detail {

std::optional<DType> dtype_of(const DLDataType& type);
Layout import_dlpack(const DLTensor& tensor, DType dtype, const Site& site);
DLManagedTensor* export_dlpack(const Layout& layout, std::shared_ptr<void> owner);

}  // namespace detail

/// A view of `tensor`, which must outlive it.
template <Element T>
TensorView<T> from_dlpack(const DLTensor& tensor,
                          std::source_location here = std::source_location::current()) {
  return TensorView<T>{detail::import_dlpack(tensor, T::dtype, {"from_dlpack", here})};
}

/// A tensor's memory lives until the consumer calls the result's `deleter`. Any other is the
/// caller's to keep alive.
template <Element T>
[[nodiscard]] DLManagedTensor* to_dlpack(const TensorView<T>& view) {
  return detail::export_dlpack(layout_of(view), memory_of(view));
}

}  // namespace pto
