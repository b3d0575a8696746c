// The memory behind a sketch's tensors: random strides and elements, with canaries between them.
#pragma once

#include <memory>
#include <span>

#include <pto/host/layout.hpp>

#include "tests/fuzz/kernels/sketch.hpp"

namespace pto::fuzz {

/// Every byte that is no element's. It makes a NaN that no element starts as.
inline constexpr std::byte kCanary{0xff};

struct Image {
  std::vector<std::byte> bytes;
  Dimensions shape, strides;
  Int origin = 0;  ///< In elements from the first byte.
  bool ends_at_guard = false;
};

Image make_image(const Parameter& tensor);

/// Those of a tensor, row by row.
using Elements = std::vector<double>;

Elements elements_of(const Image& image, DType dtype);
void set_elements(Image& image, DType dtype, const std::function<double(std::size_t)>& element);

/// Copies of images on a device: against a guard page in host memory, and elsewhere between
/// canaries.
class Placement {
 public:
  Placement(const Device& device, std::span<const Image> images);

  [[nodiscard]] std::byte* start(int image) const { return starts_[image]; }
  /// What the images hold now. Nothing if a byte around them has changed.
  [[nodiscard]] std::optional<std::vector<std::vector<std::byte>>> read_back() const;

 private:
  struct Region {
    std::shared_ptr<void> owner;
    std::byte* begin;
    std::size_t size;
    std::vector<int> images;
  };

  void fill(const Region& region) const;

  Device device_;
  std::span<const Image> images_;
  std::vector<std::byte*> starts_;
  std::vector<Region> regions_;
};

}  // namespace pto::fuzz
