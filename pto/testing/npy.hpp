// NumPy's .npy files.
#pragma once

#include <source_location>
#include <string>

#include <pto/host/tensor.hpp>

namespace pto {
namespace testing {

struct NpyInfo {
  DType dtype;
  Dimensions shape;
};

/// Reads only the header.
NpyInfo npy_info(const std::string& path,
                 std::source_location here = std::source_location::current());

}  // namespace testing

namespace detail {

void read_npy(const std::string& path, const Layout& into, const Site& site);
void write_npy(const std::string& path, const Layout& from, const Site& site);

}  // namespace detail

namespace testing {

/// A file of floats can be read as any float type, and one of integers as any integer type, that
/// has the range for its values.
template <Element T>
Tensor<T> read_npy(const Device& device, const std::string& path,
                   std::source_location here = std::source_location::current()) {
  Tensor<T> tensor{device, npy_info(path, here).shape, here};
  detail::read_npy(path, layout_of(tensor), {"read_npy", here});
  return tensor;
}

/// NumPy has no BF16, so that is written as float32. An existing file is replaced only once the new
/// one is complete, and a link, a pipe or a device is written through.
template <Element T>
void write_npy(const std::string& path, const TensorView<T>& view,
               std::source_location here = std::source_location::current()) {
  detail::write_npy(path, layout_of(view), {"write_npy", here});
}

}  // namespace testing
}  // namespace pto
